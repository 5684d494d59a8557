/* The forms that E2B's clients give to values in a URL. */
#pragma once

#include "lib/message.h"
#include "services/api/json/arena.h"

#include <stdint.h>

#define E2B_FILTERS_MAX 16

/* Undoes one round of percent-encoding, in place. Returns -EINVAL if that gives a NUL. */
int e2b_unescape(char *text);

/* KEY=VALUE&KEY=VALUE, of which each piece is percent-encoded twice. The pairs point into the arena. */
int e2b_filters_parse(const char *text, struct arena *arena, Bus__Pair out[E2B_FILTERS_MAX], size_t *count,
                      struct error *err);
