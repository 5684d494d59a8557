/* Short texts, passed by value, and the usual ways to make one of a field. They are not yet escaped. */
#pragma once

#include <jansson.h>

struct cell {
    char text[512];
};

/* What is too long is cut between two characters, and ends in "...". */
struct cell cell_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
struct cell cell_shorten(struct cell cell, size_t size_max);

struct cell cell_number(const json_t *row, const char *key);

/* A number of bytes: "1.5 GiB". */
struct cell cell_size(const json_t *row, const char *key);

/* How long ago the RFC 3339 time in the field was: "5 minutes ago". */
struct cell cell_age(const json_t *row, const char *key);
