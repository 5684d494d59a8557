#include "cli/print.h"

#include "cli/client/field.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <assert.h>
#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>
#include <time.h>
#include <wchar.h>

#define COLUMN_GAP 3

static int print_dump(const json_t *value, size_t layout, struct error *err)
{
    CLEANUP(freep) char *text = json_dumps(value, layout | JSON_ENSURE_ASCII);
    if (!text)
        return error_no_memory(err);
    puts(text);
    return 0;
}

int print_json(const json_t *value, struct error *err)
{
    return print_dump(value, JSON_INDENT(2), err);
}

int print_json_line(const json_t *value, struct error *err)
{
    return print_dump(value, JSON_COMPACT, err);
}

struct cell cell_format(const char *format, ...)
{
    struct cell cell;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cell.text, sizeof cell.text, format, arguments);
    va_end(arguments);
    return cell;
}

struct cell cell_number(const json_t *row, const char *key)
{
    return cell_format("%" PRIu64, field_number(row, key));
}

struct cell cell_age(const json_t *row, const char *key)
{
    static const struct {
        const char *name;
        long seconds;
    } units[] = { { "day", 86400 }, { "hour", 3600 }, { "minute", 60 }, { "second", 1 } };

    /* The API's times are in UTC. */
    struct tm then = { 0 };
    if (!strptime(field_text(row, key), "%Y-%m-%dT%H:%M:%S", &then))
        return (struct cell){ "" };
    long age = (long)(time(NULL) - timegm(&then));
    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        long count = age / units[i].seconds;
        if (count > 0)
            return cell_format("%ld %s%s ago", count, units[i].name, count > 1 ? "s" : "");
    }
    return (struct cell){ "just now" };
}

/* The title where there is no row. */
static struct cell cell_of(const struct column *column, const json_t *row)
{
    if (!row)
        return cell_format("%s", column->title);
    struct cell plain = column->fill ? column->fill(row, column->key) : cell_format("%s", field_text(row, column->key));
    struct cell safe = { "-" };
    if (*plain.text)
        text_escape(plain.text, strlen(plain.text), safe.text, sizeof safe.text);
    return safe;
}

static int cell_width(const struct cell *cell)
{
    wchar_t wide[sizeof cell->text];
    size_t length = mbstowcs(wide, cell->text, ARRAY_SIZE(wide));
    int width = length == (size_t)-1 ? -1 : wcswidth(wide, length);
    return width >= 0 ? width : (int)strlen(cell->text);
}

static void row_measure(const struct column *columns, const json_t *row, int *widths)
{
    for (size_t i = 0; columns[i].title; i++) {
        assert(i < TABLE_COLUMNS_MAX);
        struct cell cell = cell_of(&columns[i], row);
        int width = cell_width(&cell);
        widths[i] = width > widths[i] ? width : widths[i];
    }
}

static void row_print(const struct column *columns, const json_t *row, const int *widths)
{
    for (size_t i = 0; columns[i].title; i++) {
        struct cell cell = cell_of(&columns[i], row);
        printf("%s%*s", cell.text, columns[i + 1].title ? widths[i] - cell_width(&cell) + COLUMN_GAP : 0, "");
    }
    putchar('\n');
}

static void print_table(const struct column *columns, const json_t *rows)
{
    /* The text is UTF-8, whatever the user's locale is. */
    (void)setlocale(LC_CTYPE, "C.UTF-8");

    int widths[TABLE_COLUMNS_MAX] = { 0 };
    row_measure(columns, NULL, widths);
    for (size_t i = 0; i < json_array_size(rows); i++)
        row_measure(columns, json_array_get(rows, i), widths);

    row_print(columns, NULL, widths);
    for (size_t i = 0; i < json_array_size(rows); i++)
        row_print(columns, json_array_get(rows, i), widths);
}

int print_list(const struct arguments *args, const struct column *columns, const json_t *rows, struct error *err)
{
    if (arguments_has(args, &option_json))
        return print_json(rows, err);
    if (!arguments_has(args, &option_quiet))
        print_table(columns, rows);
    else
        for (size_t i = 0; i < json_array_size(rows); i++)
            puts(cell_of(&columns[0], json_array_get(rows, i)).text);
    return 0;
}
