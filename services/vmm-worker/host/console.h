/* What a slot's VMM and its guest's console print: a file on a tmpfs of its own. A write never blocks and needs no
 * worker. A flood can only fill that tmpfs, and the worker makes room again by dropping the oldest text. */
#pragma once

#include "services/vmm-worker/host/slot.h"

#define CONSOLE_KEPT_BYTES ((size_t)64 * 1024)

int console_create(const struct slot *slot, struct error *err);
void console_path(const struct slot *slot, char out[PATH_MAX]);

/* Frees all but the last CONSOLE_KEPT_BYTES. */
void console_trim(const struct slot *slot);

/* The last that was printed, terminated. Hostile text. */
void console_read(const struct slot *slot, char *out, size_t size);
