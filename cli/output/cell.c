#include "cli/output/cell.h"

#include "cli/client/field.h"
#include "cli/output/size.h"
#include "lib/cleanup.h"

#include <inttypes.h>
#include <stdarg.h>
#include <time.h>

#define ELLIPSIS "..."

struct cell cell_shorten(struct cell cell, size_t size_max)
{
    if (strlen(cell.text) <= size_max)
        return cell;
    size_t size = size_max - strlen(ELLIPSIS);
    while (size > 0 && (cell.text[size] & 0xc0) == 0x80)
        size--;
    memcpy(cell.text + size, ELLIPSIS, sizeof ELLIPSIS);
    return cell;
}

struct cell cell_format(const char *format, ...)
{
    struct cell cell;
    va_list arguments;
    va_start(arguments, format);
    int wanted = vsnprintf(cell.text, sizeof cell.text, format, arguments);
    va_end(arguments);
    return wanted < (int)sizeof cell.text ? cell : cell_shorten(cell, sizeof cell.text - 2);
}

struct cell cell_number(const json_t *row, const char *key)
{
    return cell_format("%" PRIu64, field_number(row, key));
}

struct cell cell_size(const json_t *row, const char *key)
{
    return cell_format("%s", size_format(field_number(row, key)).text);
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
