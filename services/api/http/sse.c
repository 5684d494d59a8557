#include "services/api/http/sse.h"

#include "lib/cleanup.h"
#include "services/api/http/json_text.h"

#include <inttypes.h>
#include <string.h>

#define SSE_CONTENT_TYPE "text/event-stream"

bool sse_is_wanted(const struct http_exchange *http)
{
    const char *accept = http_header(http, "Accept");
    return accept && strcasestr(accept, SSE_CONTENT_TYPE);
}

int sse_reply(struct http_exchange *http, unsigned status, http_source_fn *source, void *context, struct error *err)
{
    int r = http_reply_stream(http, status, SSE_CONTENT_TYPE, HTTP_SIZE_UNKNOWN, source, context, err);
    if (r < 0)
        return r;
    r = http_add_header(http, "Cache-Control", "no-cache", err);
    if (r < 0)
        return r;
    /* Or nginx, in front, would hold events back. */
    return http_add_header(http, "X-Accel-Buffering", "no", err);
}

int sse_append(struct buffer *out, int64_t id, const char *type, json_t *data)
{
    CLEANUP(json_decrefp) json_t *owned = data;
    if (id != SSE_NO_ID && buffer_printf(out, "id: %" PRId64 "\n", id) < 0)
        return -ENOMEM;
    if (buffer_printf(out, "event: %s\ndata: ", type) < 0 || json_text_append(out, owned) < 0)
        return -ENOMEM;
    return buffer_append(out, "\n\n", 2);
}

int sse_keep_alive(struct buffer *out)
{
    return buffer_printf(out, ": keep-alive\n\n") < 0 ? -ENOMEM : 1;
}
