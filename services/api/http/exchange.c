#include "services/api/http/exchange.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <assert.h>
#include <string.h>
#include <sys/ioctl.h>

/* More than the framing that lies between two pieces of a chunked body. */
#define CHUNK_FRAMING_MAX_BYTES 1024

struct http_exchange *http_exchange_new(struct MHD_Connection *connection, struct http_client *client,
                                        const char *target)
{
    struct http_exchange *http = calloc(1, sizeof(*http));
    if (!http)
        return NULL;
    http->connection = connection;
    http->client = client;
    ticket_open(&http->ticket, http_client_fd(http));
    http->target = strdup(target);
    http->path = strndup(target, strcspn(target, "?"));
    if (!http->target || !http->path) {
        http_exchange_free(http);
        return NULL;
    }
    return http;
}

void http_exchange_free(struct http_exchange *http)
{
    while (http->deferred_count > 0) {
        const struct http_deferred *deferred = &http->deferred[--http->deferred_count];
        deferred->run(deferred->context);
    }
    if (http->response)
        MHD_destroy_response(http->response);
    ticket_close(&http->ticket);
    buffer_clear(&http->part);
    free(http->target);
    free(http->path);
    free(http);
}

const char *http_method(const struct http_exchange *http)
{
    return http->method;
}

const char *http_target(const struct http_exchange *http)
{
    return http->target;
}

const char *http_path(const struct http_exchange *http)
{
    return http->path;
}

const char *http_header(const struct http_exchange *http, const char *name)
{
    return MHD_lookup_connection_value(http->connection, MHD_HEADER_KIND, name);
}

const char *http_query(const struct http_exchange *http, const char *name)
{
    const char *value = NULL;
    if (MHD_lookup_connection_value_n(http->connection, MHD_GET_ARGUMENT_KIND, name, strlen(name), &value, NULL) !=
        MHD_YES)
        return NULL;
    return value ? value : "";
}

bool http_query_has_nul(const struct http_exchange *http)
{
    return strstr(http->target + strlen(http->path), "%00") != NULL;
}

struct visit {
    http_visit_fn *run;
    void *context;
    int result;
};

static enum MHD_Result visit_value(void *context, enum MHD_ValueKind kind, const char *name, const char *value)
{
    (void)kind;
    struct visit *visit = context;
    visit->result = visit->run(visit->context, name, value ? value : "");
    return visit->result < 0 ? MHD_NO : MHD_YES;
}

static int visit_values(const struct http_exchange *http, enum MHD_ValueKind kind, struct visit visit)
{
    (void)MHD_get_connection_values(http->connection, kind, visit_value, &visit);
    return visit.result < 0 ? visit.result : 0;
}

int http_each_header(const struct http_exchange *http, http_visit_fn *visit, void *context)
{
    return visit_values(http, MHD_HEADER_KIND, (struct visit){ visit, context });
}

int http_each_query(const struct http_exchange *http, http_visit_fn *visit, void *context)
{
    return visit_values(http, MHD_GET_ARGUMENT_KIND, (struct visit){ visit, context });
}

uint64_t http_body_size(const struct http_exchange *http)
{
    if (http_header(http, "Transfer-Encoding"))
        return HTTP_SIZE_UNKNOWN;
    const char *length = http_header(http, "Content-Length");
    uint64_t size = 0;
    if (length && text_to_u64(length, HTTP_SIZE_UNKNOWN - 1, &size) < 0)
        return HTTP_SIZE_UNKNOWN;
    return size;
}

bool http_body_is_waiting(const struct http_exchange *http)
{
    int waiting_bytes = 0;
    return ioctl(http_client_fd(http), FIONREAD, &waiting_bytes) == 0 && waiting_bytes > CHUNK_FRAMING_MAX_BYTES;
}

int http_client_fd(const struct http_exchange *http)
{
    return MHD_get_connection_info(http->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

void http_defer(struct http_exchange *http, void (*run)(void *context), void *context)
{
    assert(http->deferred_count < ARRAY_SIZE(http->deferred));
    http->deferred[http->deferred_count++] = (struct http_deferred){ run, context };
}

void http_on_error(struct http_exchange *http, void (*reply)(void *context, struct error *err), void *context)
{
    http->reply_error = reply;
    http->error_context = context;
}

const char *http_request_id(const struct http_exchange *http)
{
    return http->request_id;
}

void http_show_request_id(struct http_exchange *http)
{
    http->shows_request_id = true;
}

bool http_is_secure(const struct http_exchange *http)
{
    const char *scheme = http_header(http, "X-Forwarded-Proto");
    return http->is_secure || (scheme && strcmp(scheme, "https") == 0);
}

void http_receive(struct http_exchange *http, const struct http_receiver *receiver, void *context)
{
    http->receiver = receiver;
    http->receiver_context = context;
}
