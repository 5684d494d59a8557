/* Traces an outbound connection to its tenant. Every host is asked. */
#include "proto/tenant.pb-c.h"
#include "services/api/core/canvass.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/native/page.h"
#include "services/api/native/tenants/tenants.h"

#include <arpa/inet.h>
#include <string.h>

struct gathering {
    size_t limit;
    json_t *found; /* Newest first, and at most one more than the limit. */
    json_t *unreached;
};

static json_t *address_to_json(uint32_t address)
{
    char text[INET_ADDRSTRLEN];
    return json_string(inet_ntop(AF_INET, &address, text, sizeof(text)));
}

static json_t *connection_to_json(const Bus__Connection *connection, const char *host)
{
    const struct member members[] = {
        { "time", value_time((int64_t)connection->time_ms) },
        { "tenant_id", value_text(connection->tenant) },
        { "sandbox_id", value_text(connection->sandbox_id) },
        { "host", json_string(host) },
        { "source_address", address_to_json(connection->source_address) },
        { "source_port", value_u64(connection->source_port) },
        { "address", address_to_json(connection->address) },
        { "port", value_u64(connection->port) },
        { "name", value_text_or_null(connection->name) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

/* All of these times have one form, so they sort as text. */
static const char *time_of(const json_t *connection)
{
    return field_text_or_empty(connection, "time");
}

static int gather(void *context, const char *host, const void *reply, const struct error *failure)
{
    struct gathering *gathering = context;
    const Bus__Connections *page = reply;
    if (failure)
        return json_array_append_new(gathering->unreached, json_string(host)) < 0 ? -ENOMEM : 0;
    json_t *found = gathering->found;
    for (size_t i = 0, at = 0; i < page->n_connections && at <= gathering->limit; i++) {
        json_t *connection = connection_to_json(page->connections[i], host);
        while (at < json_array_size(found) && strcmp(time_of(json_array_get(found, at)), time_of(connection)) >= 0)
            at++;
        if (json_array_insert_new(found, at, connection) < 0)
            return -ENOMEM;
        (void)json_array_remove(found, gathering->limit + 1);
    }
    return 0;
}

static int end_parse(const struct request *request, const char *address_name, uint32_t *address, const char *port_name,
                     uint32_t *port, struct error *err)
{
    const char *text = http_query(request->http, address_name);
    if (text && inet_pton(AF_INET, text, address) != 1)
        return field_refuse(err, address_name, "must be an IPv4 address");
    uint64_t number = 0;
    int r = request_query_number(request, port_name, UINT16_MAX, &number, err);
    *port = (uint32_t)number;
    return r;
}

int handle_connection_trace(struct request *request, struct error *err)
{
    Bus__Connection like = BUS__CONNECTION__INIT;
    Bus__TraceRequest call = BUS__TRACE_REQUEST__INIT;
    call.like = &like;
    call.to_ms = INT64_MAX;
    struct page page;
    if (page_parse(request, "connections", &page, err) < 0 ||
        end_parse(request, "address", &like.address, "port", &like.port, err) < 0 ||
        end_parse(request, "source_address", &like.source_address, "source_port", &like.source_port, err) < 0 ||
        request_query_time(request, "from", &call.from_ms, err) < 0 ||
        request_query_time(request, "to", &call.to_ms, err) < 0)
        return -EINVAL;
    call.limit = page.limit + 1;

    json_auto_t *found = json_array();
    json_auto_t *unreached = json_array();
    struct gathering gathering = { page.limit, found, unreached };
    int r =
        canvass_run(request->core,
                    &(struct canvass){ "trace", &call.base, &bus__connections__descriptor, gather, &gathering }, err);
    if (r < 0)
        return r;
    bool is_truncated = json_array_remove(found, page.limit) == 0;
    return request_reply(
        request, 200, json_pack("{sO sb sO}", "data", found, "truncated", is_truncated, "unreached_hosts", unreached),
        err);
}
