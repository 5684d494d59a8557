/* Results on stdout, as lines, tables or JSON. No control character in anyone's text reaches the terminal. */
#pragma once

#include "cli/arguments.h"
#include "cli/output/table.h"

/* Adds the newline. */
void print_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* NULL stands for a want of memory. */
int print_json(const json_t *value, struct error *err);
int print_json_line(const json_t *value, struct error *err);

/* Prints an array of objects as a table, with --json as it is, or with --quiet only the first column. */
int print_list(const struct arguments *args, const struct column *columns, const json_t *rows, struct error *err);
