/* A request's way upstream: it is judged by its head, given its secrets, and sent on. */
#include "services/gateway/proxy/exchange.h"
#include "services/gateway/proxy/inject.h"

#include "lib/cleanup.h"
#include "lib/grant.h"
#include "lib/message.h"
#include "lib/text.h"

#include <arpa/inet.h>

static bool request_refuse(struct flow *flow, enum http_status status, const char *reason)
{
    flow_record(flow, false, reason);
    return exchange_answer(flow, status, NULL, reason);
}

static bool request_reject(struct flow *flow, struct error *err)
{
    error_prefix(err, "the request is refused");
    return request_refuse(
        flow, err->kind == ERROR_TOO_LARGE ? HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE : HTTP_STATUS_BAD_REQUEST,
        err->message);
}

/* Empty for an address, and for an HTTP/1.0 request that names nothing. */
static int host_read(const struct message *request, char name[HOST_NAME_SIZE], struct error *err)
{
    const struct field *host = message_field(request, "Host");
    name[0] = '\0';
    if (!host && request->parser.http_minor == 0)
        return 0;
    if (!host || message_count(request, "Host") > 1)
        return error_refuse(err, ERROR_INVALID, "it must have one Host");

    size_t size = strcspn(host->value, ":");
    uint64_t port;
    char address[INET_ADDRSTRLEN];
    if ((host->value[size] && text_to_u64(host->value + size + 1, UINT16_MAX, &port) < 0) ||
        (host_name_normalize(host->value, size, name) < 0 &&
         (text_format(address, sizeof(address), "%.*s", (int)size, host->value) < 0 ||
          inet_pton(AF_INET, address, &(in_addr_t){ 0 }) != 1)))
        return error_refuse(err, ERROR_INVALID, "its Host is neither a name nor an IPv4 address");
    return 0;
}

/* A server prefers the host in an absolute target to the one in Host, which is the one that we judge. */
static int target_read(struct exchange *exchange, struct error *err)
{
    const struct message *request = &exchange->request;
    bool is_asterisk = request->parser.method == HTTP_OPTIONS && strcmp(request->start, "*") == 0;
    if (request->parser.method == HTTP_CONNECT || (request->start[0] != '/' && !is_asterisk) ||
        strpbrk(request->start, "#\t"))
        return error_refuse(err, ERROR_INVALID, "its target must be a path");
    exchange->path = strndup(request->start, strcspn(request->start, "?"));
    return exchange->path ? 0 : error_no_memory(err);
}

/* Any other upgrade, such as to HTTP/2, would carry requests that we cannot see. */
static int fields_adjust(struct exchange *exchange)
{
    struct message *request = &exchange->request;
    const struct field *upgrade = message_field(request, "Upgrade");
    exchange->wants_websocket = upgrade && strcasecmp(upgrade->value, "websocket") == 0 &&
                                message_count(request, "Upgrade") == 1 && request->is_whole;
    if (!exchange->wants_websocket)
        message_remove(request, "Upgrade");
    if (!exchange->is_masked)
        return 0;
    message_remove(request, "Sec-WebSocket-Extensions");
    return message_field(request, "Accept-Encoding") ? message_set(request, "Accept-Encoding", "identity") : 0;
}

static struct verdict request_judge(const struct flow *flow)
{
    struct query query = flow->query;
    struct verdict verdict = policy_judge(flow->proxy->policy, &query);
    if (!verdict.allows || !flow->upstream.address || strcmp(flow->upstream.name, flow->name) != 0)
        return verdict;
    query.address = flow->upstream.address;
    struct verdict there = policy_judge(flow->proxy->policy, &query);
    return there.allows ? verdict : there;
}

static bool request_admit(struct flow *flow)
{
    struct exchange *exchange = flow->exchange;
    struct error err = { 0 };
    char name[HOST_NAME_SIZE];
    if (target_read(exchange, &err) < 0 || host_read(&exchange->request, name, &err) < 0)
        return request_reject(flow, &err);

    bool is_fronted = flow->guest.tls && strcmp(name, flow->name) != 0;
    if (is_fronted)
        error_format(&err, ERROR_FORBIDDEN, 0, "denied: the request's Host is not its TLS server name, %s", flow->name);
    text_copy(flow->name, sizeof(flow->name), name);
    flow->query.kind = QUERY_REQUEST;
    flow->query.method = message_method(&exchange->request);
    flow->query.path = exchange->path;
    if (is_fronted)
        return request_refuse(flow, HTTP_STATUS_FORBIDDEN, err.message);
    struct verdict verdict = request_judge(flow);
    if (!verdict.allows)
        return request_refuse(flow, HTTP_STATUS_FORBIDDEN, verdict_explain(verdict, NULL).text);

    exchange->is_masked = policy_has_grant_for(flow->proxy->policy, flow->name);
    flow->is_denied = false;
    flow_set_timer(flow, 0);
    upstream_open(flow, verdict);
    exchange->request_phase = REQUEST_CONNECT;
    return true;
}

static bool head_step(struct flow *flow)
{
    struct peer *guest = &flow->guest;
    struct peer *server = &flow->upstream.peer;
    if (!peer_has_room(guest))
        return false;
    /* The server has closed an idle connection, or speaks out of turn. */
    bool server_is_gone = server->has_ended || server->in.size > 0;
    if (server_is_gone)
        upstream_close(flow, false);

    struct error err = { 0 };
    int r = message_read_head(&flow->exchange->request, EXPECT_REQUEST, &guest->in, &err);
    if (r != 0)
        return r > 0 ? request_admit(flow) : request_reject(flow, &err);
    if (guest->has_ended || flow->is_late || (server_is_gone && guest->in.size == 0))
        return flow_linger(flow);
    return false;
}

static Bus__LeaseRequest lease_request_of(const struct flow *flow)
{
    Bus__LeaseRequest request = BUS__LEASE_REQUEST__INIT;
    request.host = flow->name;
    request.port = flow->query.port;
    request.method = flow->query.method;
    request.path = flow->query.path;
    request.is_tls = flow->guest.tls != NULL;
    return request;
}

static bool form_is_wanted(const struct flow *flow)
{
    const Bus__Policy *policy = flow->proxy->policy;
    Bus__LeaseRequest request = lease_request_of(flow);
    for (size_t i = 0; i < policy->n_grants; i++)
        if (*policy->grants[i]->form_field && grant_covers(policy->grants[i], &request))
            return inject_reads_body(&flow->exchange->request);
    return false;
}

static bool connect_step(struct flow *flow)
{
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    struct exchange *exchange = flow->exchange;
    const struct error *failure = &flow->upstream.failure;
    if (flow->upstream.state == UPSTREAM_FAILED)
        return exchange_answer(flow, failure->kind == ERROR_FORBIDDEN ? HTTP_STATUS_FORBIDDEN : HTTP_STATUS_BAD_GATEWAY,
                               NULL, failure->message);
    if (flow->upstream.state != UPSTREAM_READY)
        return false;

    exchange->grants_revision = flow->proxy->binding->revision;
    exchange->request_phase = form_is_wanted(flow) ? REQUEST_FORM : REQUEST_LEASE;
    if (exchange->request_phase == REQUEST_FORM && message_field(&exchange->request, "Expect")) {
        message_remove(&exchange->request, "Expect");
        peer_write(&flow->guest, go_on, strlen(go_on));
    }
    return true;
}

static int body_read(struct flow *flow, struct error *err)
{
    struct exchange *exchange = flow->exchange;
    return message_read_body(&exchange->request, &flow->guest.in, SIZE_MAX, flow->guest.has_ended,
                             &exchange->request_body, err);
}

static bool form_step(struct flow *flow)
{
    struct exchange *exchange = flow->exchange;
    struct error err = { 0 };
    bool had_input = flow->guest.in.size > 0;
    if (body_read(flow, &err) < 0)
        return request_reject(flow, &err);
    if (!exchange->request.is_whole && exchange->request_body.size <= FORM_MAX_BYTES)
        return had_input;
    exchange->request_phase = REQUEST_LEASE;
    return true;
}

static struct buffer *whole_body(struct exchange *exchange)
{
    return exchange->request.is_whole ? &exchange->request_body : NULL;
}

static bool grants_have_changed(struct flow *flow)
{
    return flow->exchange->grants_revision != flow->proxy->binding->revision &&
           exchange_answer(flow, HTTP_STATUS_SERVICE_UNAVAILABLE, "1", "the policy changed during the request");
}

static void on_lease(void *context, const Proxy__Answer *answer, struct fd_list *fds)
{
    (void)fds;
    struct flow *flow = context;
    struct exchange *exchange = flow->exchange;
    flow_wake(flow);
    if (flow->stage != STAGE_HTTP || grants_have_changed(flow))
        return;
    const Bus__Grant *grant = flow->proxy->policy->grants[exchange->next_grant++];

    struct error err = { 0 };
    if (answer->lease) {
        /* The grant may be newer than the request. */
        exchange->is_masked = true;
        int r =
            inject_apply(grant, answer->lease->value, &exchange->request, whole_body(exchange), &flow->proxy->secrets);
        if (r < 0)
            exchange_answer(flow, HTTP_STATUS_BAD_GATEWAY, NULL, "the secret cannot be put into this request");
        return;
    }
    if (answer->failure)
        failure_to_error(answer->failure, &err);
    error_prefix(&err, "cannot use the secret %s", grant->secret);
    /* Outside its grant a request goes on without the secret. Where we cannot tell, it does not go at all. */
    if (err.kind == ERROR_RATE)
        exchange_answer(flow, HTTP_STATUS_TOO_MANY_REQUESTS, error_get_detail(&err, "retry_after"), err.message);
    else if (err.kind != ERROR_FORBIDDEN && err.kind != ERROR_NOT_FOUND)
        exchange_answer(flow, HTTP_STATUS_SERVICE_UNAVAILABLE, "1", err.message);
}

static bool lease_step(struct flow *flow)
{
    struct exchange *exchange = flow->exchange;
    const Bus__Policy *policy = flow->proxy->policy;
    if (exchange->lease.call != 0)
        return false;
    if (exchange->next_grant > 0 && grants_have_changed(flow))
        return true;
    exchange->grants_revision = flow->proxy->binding->revision;

    /* A secret goes only to a server that the gateway itself found by the grant's name. */
    Bus__LeaseRequest request = lease_request_of(flow);
    for (; exchange->next_grant < policy->n_grants && *flow->upstream.name; exchange->next_grant++) {
        const Bus__Grant *grant = policy->grants[exchange->next_grant];
        if (!grant_covers(grant, &request) || !inject_applies(grant, &exchange->request, whole_body(exchange)))
            continue;
        request.grant_id = grant->id;
        Proxy__ToControl message = PROXY__TO_CONTROL__INIT;
        message.what_case = PROXY__TO_CONTROL__WHAT_LEASE;
        message.lease = &request;
        exchange->lease = (struct ask){ .done = on_lease, .context = flow };
        ask_start(flow->proxy, &exchange->lease, &message);
        return false;
    }

    if (fields_adjust(exchange) < 0 || message_write_head(&exchange->request, &flow->upstream.peer.out) < 0)
        return flow_abort(flow);
    exchange->request_phase = REQUEST_BODY;
    return true;
}

static bool body_step(struct flow *flow)
{
    struct exchange *exchange = flow->exchange;
    struct peer *server = &flow->upstream.peer;
    struct buffer *body = &exchange->request_body;
    if (!peer_has_room(server))
        return false;
    struct error err = { 0 };
    bool had_input = flow->guest.in.size > 0;
    if (body_read(flow, &err) < 0)
        return request_reject(flow, &err);

    bool is_whole = exchange->request.is_whole;
    if (message_write_body(&exchange->request, (struct span){ body->data, body->size }, is_whole, &server->out) < 0)
        return flow_abort(flow);
    flow->proxy->counters.bytes_forwarded += body->size;
    buffer_consume(body, body->size);
    if (is_whole)
        exchange->request_phase = REQUEST_SENT;
    return had_input || is_whole;
}

/* A client that has left looks the same as one that has only finished sending, so the server decides. */
static bool sent_step(struct flow *flow)
{
    return flow->guest.has_ended && flow->guest.in.size == 0 && peer_shut(&flow->upstream.peer);
}

bool request_step(struct flow *flow)
{
    static bool (*const steps[])(struct flow *) = {
        [REQUEST_HEAD] = head_step,   [REQUEST_CONNECT] = connect_step, [REQUEST_FORM] = form_step,
        [REQUEST_LEASE] = lease_step, [REQUEST_BODY] = body_step,       [REQUEST_SENT] = sent_step,
    };
    return steps[flow->exchange->request_phase](flow);
}
