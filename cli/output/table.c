#include "cli/output/table.h"

#include "cli/client/field.h"
#include "cli/output/line.h"
#include "cli/output/style.h"

#include <assert.h>

#define COLUMN_GAP 3

struct cell table_cell(const struct column *column, const json_t *row)
{
    struct cell cell = column->fill ? column->fill(row, column->key) : cell_format("%s", field_text(row, column->key));
    return *cell.text ? cell : (struct cell){ "-" };
}

/* The title where there is no row. */
static struct cell cell_of(const struct column *column, const json_t *row)
{
    return row ? table_cell(column, row) : cell_format("%s", column->title);
}

static void row_measure(const struct column *columns, const json_t *row, int *widths)
{
    for (size_t i = 0; columns[i].title; i++) {
        assert(i < TABLE_COLUMNS_MAX);
        int width = line_width(cell_of(&columns[i], row).text);
        widths[i] = width > widths[i] ? width : widths[i];
    }
}

static void row_write(FILE *stream, const struct column *columns, const json_t *row, const int *widths)
{
    for (size_t i = 0; columns[i].title; i++) {
        struct cell cell = cell_of(&columns[i], row);
        bool is_state = strcmp(columns[i].title, "STATE") == 0 || strcmp(columns[i].title, "STATUS") == 0;
        style_write(stream, !row ? STYLE_TITLE : is_state ? style_of_state(cell.text) : STYLE_PLAIN, cell.text);
        if (columns[i + 1].title)
            (void)fprintf(stream, "%*s", widths[i] - line_width(cell.text) + COLUMN_GAP, "");
    }
    (void)fputc('\n', stream);
}

void table_write(FILE *stream, const struct column *columns, const json_t *rows)
{
    int widths[TABLE_COLUMNS_MAX] = { 0 };
    row_measure(columns, NULL, widths);
    for (size_t i = 0; i < json_array_size(rows); i++)
        row_measure(columns, json_array_get(rows, i), widths);

    row_write(stream, columns, NULL, widths);
    for (size_t i = 0; i < json_array_size(rows); i++)
        row_write(stream, columns, json_array_get(rows, i), widths);
}
