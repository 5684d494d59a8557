/* The three kinds of reply: whole, streamed and upgraded. */
#include "services/api/http/client.h"
#include "services/api/http/exchange.h"

#include <string.h>
#include <sys/param.h>

/* The library allocates a block for each streamed reply, but builds a chunked one in the connection's own memory. */
#define SIZED_BLOCK_BYTES ((size_t)128 * 1024)
#define CHUNKED_BLOCK_BYTES ((size_t)512)

#define SMALL_REPLY_BYTES ((size_t)64 * 1024)

static int replace_reply(struct http_exchange *http, unsigned status, const char *content_type,
                         struct MHD_Response *response, struct error *err)
{
    if (http->response)
        MHD_destroy_response(http->response);
    http->response = response;
    http->status = status;
    if (!response)
        return error_no_memory(err);
    return content_type ? http_add_header(http, "Content-Type", content_type, err) : 0;
}

int http_reply(struct http_exchange *http, unsigned status, const char *content_type, const void *bytes, size_t size,
               struct error *err)
{
    /* A client may leave it unread. Any other request has acted by now, and must be answered. */
    bool may_be_refused = size > SMALL_REPLY_BYTES && strcmp(http->method, "GET") == 0;
    int r = may_be_refused ? ticket_hold(&http->reply_held_bytes, size, err) : 0;
    if (r < 0)
        return r;
    return replace_reply(http, status, content_type,
                         MHD_create_response_from_buffer(size, (void *)bytes, MHD_RESPMEM_MUST_COPY), err);
}

static ssize_t read_source(void *context, uint64_t position, char *out, size_t room)
{
    (void)position;
    struct http_exchange *http = context;
    http_client_serve(http->client);
    while (http->part.size == 0) {
        if (http->source_has_ended)
            return MHD_CONTENT_READER_END_OF_STREAM;
        /* The source may wait for hours, and an idle stream should hold no memory. */
        buffer_clear(&http->part);
        int r = http->source(http->reply_context, &http->part);
        if (r < 0)
            return MHD_CONTENT_READER_END_WITH_ERROR;
        http->source_has_ended = r == 0;
    }

    size_t size = MIN(room, http->part.size);
    memcpy(out, http->part.data, size);
    buffer_consume(&http->part, size);
    http_client_await(http->client, HTTP_PATIENCE_LONG);
    return (ssize_t)size;
}

int http_reply_stream(struct http_exchange *http, unsigned status, const char *content_type, uint64_t size_bytes,
                      http_source_fn *source, void *context, struct error *err)
{
    http->source = source;
    http->is_open_ended = size_bytes == HTTP_SIZE_UNKNOWN;
    http->reply_context = context;
    struct MHD_Response *response =
        size_bytes == HTTP_SIZE_UNKNOWN
            ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, CHUNKED_BLOCK_BYTES, read_source, http, NULL)
            : MHD_create_response_from_callback(size_bytes, MAX(1, MIN(size_bytes, SIZED_BLOCK_BYTES)), read_source,
                                                http, NULL);
    return replace_reply(http, status, content_type, response, err);
}

static void run_upgrade(void *context, struct MHD_Connection *connection, void *exchange, const char *early,
                        size_t early_size, MHD_socket fd, struct MHD_UpgradeResponseHandle *handle)
{
    (void)connection;
    (void)exchange;
    struct http_exchange *http = context;
    http_client_serve(http->client);
    http->upgrade(http->reply_context, fd, (struct span){ (const uint8_t *)early, early_size });
    (void)MHD_upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
}

int http_reply_upgrade(struct http_exchange *http, http_upgrade_fn *run, void *context, struct error *err)
{
    http->upgrade = run;
    http->is_open_ended = true;
    http->reply_context = context;
    return replace_reply(http, MHD_HTTP_SWITCHING_PROTOCOLS, NULL, MHD_create_response_for_upgrade(run_upgrade, http),
                         err);
}

int http_add_header(struct http_exchange *http, const char *name, const char *value, struct error *err)
{
    if (MHD_add_response_header(http->response, name, value) != MHD_YES)
        return error_set(err, -EINVAL, "cannot send the header %s", name);
    return 0;
}
