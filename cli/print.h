/* Results on stdout, as tables or JSON. Either way no control character in anyone's text reaches the terminal. */
#pragma once

#include "cli/arguments.h"

#include <jansson.h>

/* NULL stands for a want of memory. */
int print_json(const json_t *value, struct error *err);
int print_json_line(const json_t *value, struct error *err);

struct cell {
    char text[512];
};

struct column {
    const char *title;
    const char *key; /* The cell is this field's text, unless there is a `fill`. */
    struct cell (*fill)(const json_t *row, const char *key);
};

#define TABLE_COLUMNS_MAX 10

/* Prints an array of objects as a table, with --json as it is, or with --quiet only the first column. The columns
 * end with one that has no title. An empty cell shows as a dash. */
int print_list(const struct arguments *args, const struct column *columns, const json_t *rows, struct error *err);

struct cell cell_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

struct cell cell_number(const json_t *row, const char *key);

/* How long ago the RFC 3339 time in the field was: "5 minutes ago". */
struct cell cell_age(const json_t *row, const char *key);
