/* A flow's connection to the server. */
#include "services/gateway/proxy/flow.h"

#include "lib/cleanup.h"
#include "lib/message.h"
#include "lib/text.h"

#define HANDSHAKE_MS 30000

static void upstream_settle(struct flow *flow, enum upstream_state state)
{
    struct upstream *upstream = &flow->upstream;
    upstream->state = state;
    if (state == UPSTREAM_FAILED && upstream->failure.kind == ERROR_FORBIDDEN) {
        flow_record(flow, false, upstream->failure.message);
        return;
    }
    struct query query = flow->query;
    query.address = upstream->address ? upstream->address : query.address;
    struct verdict verdict = policy_judge(flow->proxy->policy, &query);
    flow_record(flow, verdict.allows,
                verdict_explain(verdict, state == UPSTREAM_FAILED ? upstream->failure.message : NULL).text);
    /* Control judged only the connection, and the address may have a rule of its own about this request. */
    if (!verdict.allows) {
        upstream->state = UPSTREAM_FAILED;
        error_format(&upstream->failure, ERROR_FORBIDDEN, 0, "%s", verdict_explain(verdict, NULL).text);
    }
}

static void on_dialled(void *context, const Proxy__Answer *answer, struct fd_list *fds)
{
    struct flow *flow = context;
    struct upstream *upstream = &flow->upstream;
    flow_wake(flow);
    if (answer->failure) {
        failure_to_error(answer->failure, &upstream->failure);
        upstream_settle(flow, UPSTREAM_FAILED);
        return;
    }
    if (fds->count != 1 ||
        peer_open(&upstream->peer, flow->proxy->events, take_fd(&fds->fds[0]), flow_wake, flow) < 0) {
        flow_abort(flow);
        return;
    }
    upstream->address = answer->n_addresses > 0 ? answer->addresses[0] : 0;
    if (!flow->guest.tls) {
        upstream_settle(flow, UPSTREAM_READY);
        return;
    }
    peer_start_tls(&upstream->peer, tls_new_client(&flow->proxy->tls, flow->name));
    upstream->state = UPSTREAM_HANDSHAKE;
    flow_set_timer(flow, HANDSHAKE_MS);
}

/* A name that a rule or a grant vouches for is resolved by the gateway, whatever address the guest dialled. */
static bool goes_by_name(const struct flow *flow, struct verdict verdict)
{
    const Bus__Policy *policy = flow->proxy->policy;
    return *flow->name && (verdict_names_host(verdict) || policy_has_grant_for(policy, flow->name) ||
                           address_is_stand_in(flow->query.address));
}

void upstream_open(struct flow *flow, struct verdict verdict)
{
    struct upstream *upstream = &flow->upstream;
    const char *name = goes_by_name(flow, verdict) ? flow->name : "";
    if (upstream->state != UPSTREAM_NONE && strcmp(upstream->name, name) == 0) {
        if (upstream->state == UPSTREAM_READY && flow->query.kind == QUERY_REQUEST)
            flow_record(flow, true, verdict_explain(verdict, NULL).text);
        return;
    }
    upstream_close(flow, false);
    upstream->state = UPSTREAM_DIALLING;
    upstream->ask = (struct ask){ .done = on_dialled, .context = flow };
    text_copy(upstream->name, sizeof(upstream->name), name);

    Proxy__Dial dial = PROXY__DIAL__INIT;
    dial.name = name;
    dial.address = flow->query.address;
    dial.port = flow->query.port;
    Proxy__ToControl message = PROXY__TO_CONTROL__INIT;
    message.what_case = PROXY__TO_CONTROL__WHAT_DIAL;
    message.dial = &dial;
    ask_start(flow->proxy, &upstream->ask, &message);
}

bool upstream_step(struct flow *flow)
{
    struct upstream *upstream = &flow->upstream;
    if (upstream->state != UPSTREAM_HANDSHAKE)
        return false;
    int r = flow->is_late ? error_set(&upstream->failure, -ETIMEDOUT, "the TLS handshake took too long")
                          : peer_handshake(&upstream->peer, &upstream->failure);
    if (r == 0)
        return false;
    flow_set_timer(flow, 0);
    upstream_settle(flow, r > 0 ? UPSTREAM_READY : UPSTREAM_FAILED);
    return true;
}

void upstream_close(struct flow *flow, bool resets)
{
    struct upstream *upstream = &flow->upstream;
    if (upstream->state == UPSTREAM_DIALLING || upstream->state == UPSTREAM_HANDSHAKE)
        flow_record(flow, true, "given up while the server was being dialled");
    ask_cancel(&upstream->ask);
    if (upstream->state == UPSTREAM_READY && !resets)
        peer_shut(&upstream->peer);
    peer_close(&upstream->peer, resets);
    upstream->state = UPSTREAM_NONE;
    upstream->address = 0;
}
