/* An array of objects as aligned columns. */
#pragma once

#include "cli/output/cell.h"

#include <stdio.h>

#define TABLE_COLUMNS_MAX 10

/* A list of them ends with one that has no title. Those titled STATE or STATUS are coloured. */
struct column {
    const char *title;
    const char *key; /* The cell is this field's text, unless there is a `fill`. */
    struct cell (*fill)(const json_t *row, const char *key);
};

/* An empty cell shows as a dash. */
struct cell table_cell(const struct column *column, const json_t *row);

void table_write(FILE *stream, const struct column *columns, const json_t *rows);
