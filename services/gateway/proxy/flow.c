#include "services/gateway/proxy/flow.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/gateway/proxy/dns.h"
#include "services/gateway/proxy/exchange.h"

#include <arpa/inet.h>
#include <linux/netfilter_ipv4.h>
#include <malloc.h>

/* How long a client has to speak first. After that a server that is allowed gets the chance. */
#define FIRST_WORD_MS 100
#define DNS_FIRST_WORD_MS 30000
#define LINGER_MS 30000
#define STEPS_IN_TURN 32

static bool linger_step(struct flow *flow)
{
    /* Closing with input unread would reset the connection, and the guest might lose our last words. */
    struct peer *guest = &flow->guest;
    bool moved = peer_flush(guest);
    moved |= peer_shut(guest);
    moved |= peer_fill(guest);
    buffer_consume(&guest->in, guest->in.size);
    if (moved && !guest->is_shut)
        flow_set_timer(flow, LINGER_MS);
    if ((guest->has_ended && guest->is_shut) || (flow->is_late && guest->is_shut)) {
        peer_close(guest, false);
        return flow_abort(flow);
    }
    return moved;
}

static bool (*const steps[])(struct flow *) = {
    [STAGE_ADMIT] = admit_step,   [STAGE_HANDSHAKE] = handshake_step,
    [STAGE_HTTP] = exchange_step, [STAGE_RELAY] = relay_step,
    [STAGE_DNS] = dns_step,       [STAGE_LINGER] = linger_step,
};

static void flow_free(struct flow *flow)
{
    LIST_REMOVE(flow, entry);
    flow->proxy->flow_count--;
    dns_forget(flow);
    buffer_clear(&flow->opening);
    upstream_close(flow, true);
    exchange_free(flow->exchange);
    peer_close(&flow->guest, true);
    if (flow->timer)
        event_free(flow->timer);
    if (flow->waker)
        event_free(flow->waker);
    bool was_last = flow->proxy->flow_count == 0;
    free(flow);
    /* What handshakes leave in the heap would stay with a proxy for as long as its sandbox runs. */
    if (was_last)
        malloc_trim(0);
}

static bool flow_step(struct flow *flow)
{
    bool moved = upstream_step(flow);
    return steps[flow->stage](flow) || moved;
}

static void flow_run(void *argument)
{
    struct flow *flow = argument;
    int turns = 0;
    while (flow->stage != STAGE_ENDED && turns < STEPS_IN_TURN && flow_step(flow))
        turns++;
    if (flow->stage == STAGE_ENDED) {
        flow_free(flow);
    } else if (turns == STEPS_IN_TURN) {
        /* A timer, so that the loop looks for other connections' events first. */
        event_add(flow->waker, &(struct timeval){ 0 });
    } else {
        peer_trim(&flow->guest);
        peer_trim(&flow->upstream.peer);
    }
}

static void on_waker(evutil_socket_t fd, short what, void *flow)
{
    (void)fd, (void)what;
    flow_run(flow);
}

static void on_timer(evutil_socket_t fd, short what, void *flow)
{
    (void)fd, (void)what;
    ((struct flow *)flow)->is_late = true;
    flow_run(flow);
}

void flow_wake(void *flow)
{
    event_active(((struct flow *)flow)->waker, EV_TIMEOUT, 0);
}

void flow_set_timer(struct flow *flow, unsigned timeout_ms)
{
    flow->is_late = false;
    if (timeout_ms == 0)
        event_del(flow->timer);
    else
        event_add(flow->timer, &(struct timeval){ timeout_ms / 1000, (suseconds_t)(timeout_ms % 1000) * 1000 });
}

bool flow_linger(struct flow *flow)
{
    dns_forget(flow);
    upstream_close(flow, false);
    flow_set_timer(flow, LINGER_MS);
    flow->stage = STAGE_LINGER;
    return true;
}

bool flow_abort(struct flow *flow)
{
    flow->stage = STAGE_ENDED;
    return true;
}

struct host_text flow_host(const struct flow *flow)
{
    struct host_text host;
    if (*flow->name)
        text_copy(host.text, sizeof(host.text), flow->name);
    else
        inet_ntop(AF_INET, &flow->query.address, host.text, sizeof(host.text));
    return host;
}

void flow_record(struct flow *flow, bool is_allowed, const char *reason)
{
    if (flow->is_denied)
        return;
    flow->is_denied = !is_allowed;
    flow->proxy->counters.tcp_denied += !is_allowed;

    struct host_text host = flow_host(flow);
    char path[256];
    Bus__AuditEvent event = BUS__AUDIT_EVENT__INIT;
    event.kind = BUS__AUDIT_EVENT__KIND__EGRESS;
    event.is_allowed = is_allowed;
    event.reason = reason;
    event.host = host.text;
    event.port = flow->query.port;
    if (flow->query.kind == QUERY_REQUEST) {
        text_copy(path, sizeof(path), flow->query.path);
        event.method = flow->query.method;
        event.path = path;
    }
    control_record(flow->proxy, &event);
}

static void flow_accept(struct proxy *proxy, int listener, enum stage stage, unsigned timeout_ms)
{
    CLEANUP(closep) int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    struct flow *flow = fd >= 0 ? malloc(sizeof(*flow)) : NULL;
    if (!flow)
        return;
    struct sockaddr_in dialled = { 0 };
    int r = getsockopt(fd, SOL_IP, SO_ORIGINAL_DST, &dialled, &(socklen_t){ sizeof(dialled) });
    *flow = (struct flow){
        .proxy = proxy,
        .stage = stage,
        .upstream.peer.fd = -1,
        .timer = evtimer_new(proxy->events, on_timer, flow),
        .waker = evtimer_new(proxy->events, on_waker, flow),
        .query = { QUERY_CONNECTION, flow->name, dialled.sin_addr.s_addr, ntohs(dialled.sin_port) },
    };
    LIST_INSERT_HEAD(&proxy->flows, flow, entry);
    proxy->flow_count++;
    proxy->counters.tcp_total++;

    bool is_too_many = proxy->flow_count > proxy->max_connections;
    if (is_too_many)
        flow_record(flow, false, "the sandbox has as many connections as gateway.max_connections allows");
    if (peer_open(&flow->guest, proxy->events, take_fd(&fd), flow_wake, flow) < 0 || r < 0 || is_too_many ||
        !flow->timer || !flow->waker)
        flow_free(flow);
    else
        flow_set_timer(flow, timeout_ms);
}

void flow_on_connection(evutil_socket_t listener, short what, void *argument)
{
    (void)what;
    flow_accept(argument, listener, STAGE_ADMIT, FIRST_WORD_MS);
}

void flow_on_dns_connection(evutil_socket_t listener, short what, void *argument)
{
    (void)what;
    flow_accept(argument, listener, STAGE_DNS, DNS_FIRST_WORD_MS);
}

/* A name counts only if the gateway has dialled by it. Otherwise it is just the guest's word about an address. */
static struct verdict flow_judge_open(const struct flow *flow)
{
    struct query query = flow->query;
    query.address = flow->upstream.address ? flow->upstream.address : query.address;
    struct verdict verdict = policy_judge(flow->proxy->policy, &query);
    if (!verdict.allows || !verdict_names_host(verdict) || *flow->upstream.name)
        return verdict;
    query.name = "";
    return policy_judge(flow->proxy->policy, &query);
}

void flows_judge_again(struct proxy *proxy)
{
    for (struct flow *flow = LIST_FIRST(&proxy->flows), *next; flow; flow = next) {
        next = LIST_NEXT(flow, entry);
        /* One with no way upstream is judged when it asks for one. */
        if (flow->upstream.state == UPSTREAM_NONE)
            continue;
        struct verdict verdict = flow_judge_open(flow);
        if (!verdict.allows) {
            flow_record(flow, false, verdict_explain(verdict, "the policy changed while it was open").text);
            flow_free(flow);
        } else if (flow->is_unread_tls && admit_intercepts(flow, verdict)) {
            flow_record(flow, false, "the policy changed while it was open, and now has it intercepted");
            flow_free(flow);
        }
    }
}
