#include "services/api/native/deltas/query.h"

#include "services/api/json/field.h"

#include <limits.h>
#include <string.h>

#define LABEL_MAX_BYTES 256

static int query_text(const struct request *request, const char *name, size_t max_bytes, const char *fallback,
                      const char **out, struct error *err)
{
    const char *text = http_query(request->http, name);
    if (!text && !fallback)
        return field_refuse(err, name, "is required");
    if (text && (!*text || strlen(text) > max_bytes))
        return field_refuse(err, name, "must have 1 to %zu bytes", max_bytes);
    *out = text ? text : fallback;
    return 0;
}

int query_snapshot(const struct request *request, const char *name, const char *fallback, const char **out,
                   struct error *err)
{
    return query_text(request, name, LABEL_MAX_BYTES, fallback, out, err);
}

int query_path(const struct request *request, const char *fallback, const char **out, struct error *err)
{
    return query_text(request, "path", PATH_MAX - 1, fallback, out, err);
}
