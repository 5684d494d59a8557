/* A host's labels, and the selectors that ask for them. Both are lists of "KEY=VALUE". */
#pragma once

#include "lib/error.h"
#include "lib/id.h"

#define LABELS_MAX 16
#define LABEL_SIZE ((size_t)2 * NAME_SIZE)

struct labels {
    size_t count;
    char texts[LABELS_MAX][LABEL_SIZE];
};

/* A key and a value are each 1 to 63 of A-Za-z0-9._/- and a key comes once. Refuses with ERROR_INVALID. */
int labels_add(struct labels *labels, const char *key, const char *value, struct error *err);

/* "KEY=VALUE, KEY=VALUE", or nothing. */
int labels_parse(const char *text, struct labels *out, struct error *err);

/* For a key of the configuration. */
int labels_check(const char *text, struct error *err);
