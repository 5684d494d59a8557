/* Small JSON files that one run of `berth` leaves for the next. Each carries the version of its format. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

/* Replaces the file atomically. A NULL record, as a failed json_pack() gives, is -ENOMEM. */
int record_save(const char *path, json_t *record, mode_t mode);

/* -EBADMSG if it is not JSON, or is of another version. */
int record_load(const char *path, json_t **out);
