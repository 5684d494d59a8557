#include "lib/usage_csv.h"

#include "lib/cleanup.h"

/* None holds a client's text, so none needs quoting. */
static const char *const columns[] = {
    "tenant_id", "start", "end", "vcpu_seconds", "memory_gib_seconds", "storage_gib_seconds", "sent_bytes",
};

static const char *separator_after(size_t column)
{
    return column + 1 < ARRAY_SIZE(columns) ? "," : "\r\n";
}

static int cell_append(struct buffer *out, const json_t *value, const char *separator)
{
    if (json_is_real(value))
        return buffer_printf(out, "%.3f%s", json_real_value(value), separator);
    if (json_is_integer(value))
        return buffer_printf(out, "%lld%s", json_integer_value(value), separator);
    return buffer_printf(out, "%s%s", json_is_string(value) ? json_string_value(value) : "", separator);
}

int usage_csv_append(struct buffer *out, const json_t *rows)
{
    int r = 0;
    for (size_t column = 0; r == 0 && column < ARRAY_SIZE(columns); column++)
        r = buffer_printf(out, "%s%s", columns[column], separator_after(column));
    for (size_t row = 0; row < json_array_size(rows); row++)
        for (size_t column = 0; r == 0 && column < ARRAY_SIZE(columns); column++)
            r = cell_append(out, json_object_get(json_array_get(rows, row), columns[column]), separator_after(column));
    return r;
}
