#include "cli/output/print.h"

#include "cli/output/line.h"
#include "lib/cleanup.h"

#include <string.h>

void print_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    line_vwrite(stdout, "", "\n", format, arguments);
    va_end(arguments);
}

static int print_dump(const json_t *value, size_t layout, struct error *err)
{
    CLEANUP(freep) char *text = json_dumps(value, layout | JSON_ENSURE_ASCII);
    if (!text)
        return error_no_memory(err);
    /* DEL is the one control that JSON lets through. It can only be within a string. */
    for (char *rest = text; rest;) {
        const char *piece = strsep(&rest, "\x7f");
        printf("%s%s", piece, rest ? "\\u007F" : "\n");
    }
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

int print_list(const struct arguments *args, const struct column *columns, const json_t *rows, struct error *err)
{
    if (arguments_has(args, &option_json))
        return print_json(rows, err);
    if (!arguments_has(args, &option_quiet))
        table_write(stdout, columns, rows);
    else
        for (size_t i = 0; i < json_array_size(rows); i++)
            print_line("%s", table_cell(&columns[0], json_array_get(rows, i)).text);
    return 0;
}
