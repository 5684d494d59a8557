/* Reads the list of changes that a helper VM made, which is hostile. It does no I/O. */
#pragma once

#include "lib/error.h"
#include "lib/reader.h"

#include <jansson.h>

/* Gives the next change as the API shows it. -EAGAIN: its record is incomplete, and nothing was consumed. */
int change_read(struct reader *list, json_t **out, struct error *err);

/* Whether the path starts with a slash, and none of its names is "..". */
bool change_path_is_absolute(struct span path);
