#include "services/api/e2b/query.h"

#include "services/api/json/field.h"

#include <microhttpd.h>
#include <string.h>

int e2b_unescape(char *text)
{
    size_t size = MHD_http_unescape(text);
    return size == strlen(text) ? 0 : -EINVAL;
}

static int unescape_twice(char *text)
{
    int r = e2b_unescape(text);
    return r < 0 ? r : e2b_unescape(text);
}

int e2b_filters_parse(const char *text, struct arena *arena, Bus__Pair out[E2B_FILTERS_MAX], size_t *count,
                      struct error *err)
{
    char *rest = arena_alloc(arena, strlen(text) + 1, 1);
    if (!rest)
        return error_no_memory(err);
    memcpy(rest, text, strlen(text) + 1);

    size_t found = 0;
    while (rest && *rest) {
        char *value = strsep(&rest, "&");
        char *key = strsep(&value, "=");
        if (!value || unescape_twice(key) < 0 || unescape_twice(value) < 0)
            return field_refuse(err, "metadata", "must be pairs of KEY=VALUE, joined by &");
        if (found == E2B_FILTERS_MAX)
            return field_refuse(err, "metadata", "may be filtered by at most %d keys", E2B_FILTERS_MAX);
        out[found++] = (Bus__Pair){ .key = key, .value = value };
    }
    *count = found;
    return 0;
}
