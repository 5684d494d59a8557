/* A new connection: what it is, and whether it is refused, passed through or looked into. */
#include "services/gateway/proxy/exchange.h"
#include "services/gateway/proxy/flow.h"
#include "services/gateway/proxy/sniff.h"

#include "lib/text.h"

/* How long a client that has no leave to be nameless gets to name a host. */
#define WEB_PATIENCE_MS 30000
#define PATIENCE_MS 1000
#define HANDSHAKE_MS 30000

static bool port_is_web(uint16_t port)
{
    return port == 80 || port == 443;
}

static bool refuse(struct flow *flow, const char *reason)
{
    flow_record(flow, false, reason);
    return flow_abort(flow);
}

static bool tls_refuse(struct flow *flow, const char *reason)
{
    static const uint8_t access_denied[] = { 21, 3, 3, 0, 2, 2, 49 };
    flow_record(flow, false, reason);
    peer_write(&flow->guest, access_denied, sizeof(access_denied));
    return flow_linger(flow);
}

static bool relay_start(struct flow *flow, struct verdict verdict)
{
    flow_set_timer(flow, 0);
    upstream_open(flow, verdict);
    flow->stage = STAGE_RELAY;
    return true;
}

/* The address stands for a name that the gateway gave it for. Never on the web's ports: there one address serves
 * many owners, and only the client's own word tells them apart. */
static struct verdict nameless_judge(struct flow *flow)
{
    struct query *query = &flow->query;
    query->kind = QUERY_OPAQUE;
    flow->name[0] = '\0';
    struct verdict verdict = policy_judge(flow->proxy->policy, query);

    verdict.allows &= !address_is_stand_in(query->address);
    if (verdict.allows || port_is_web(query->port))
        return verdict;

    size_t position = 0;
    for (const char *name; !verdict.allows && (name = names_find(&flow->proxy->names, query->address, &position));) {
        text_copy(flow->name, sizeof(flow->name), name);
        verdict = policy_judge(flow->proxy->policy, query);
    }
    return verdict;
}

static bool nameless_admit(struct flow *flow)
{
    struct verdict verdict = nameless_judge(flow);
    flow->is_unclear = verdict_names_host(verdict);
    return verdict.allows ? relay_start(flow, verdict)
                          : refuse(flow, verdict_explain(verdict, "the client named no host").text);
}

bool admit_intercepts(const struct flow *flow, struct verdict unseen)
{
    const Bus__Policy *policy = flow->proxy->policy;
    bool is_worth_seeing = !unseen.allows || verdict_names_host(unseen) || policy_has_grant_for(policy, flow->name);
    return is_worth_seeing && policy_may_intercept(policy, &flow->query);
}

static bool tls_admit(struct flow *flow, const struct sniffed *hello)
{
    const Bus__Policy *policy = flow->proxy->policy;
    text_copy(flow->name, sizeof(flow->name), hello->name);
    flow->query.kind = QUERY_OPAQUE;
    struct verdict unseen = policy_judge(policy, &flow->query);
    flow->is_unread_tls = !admit_intercepts(flow, unseen);
    if (flow->is_unread_tls)
        return unseen.allows ? relay_start(flow, unseen)
                             : tls_refuse(flow, verdict_explain(unseen, *flow->name ? NULL : "TLS without SNI").text);

    /* A denied client is let through the handshake too, so that it can be told why. */
    flow->query.kind = QUERY_CONNECTION;
    struct verdict verdict = policy_judge(policy, &flow->query);
    if (!verdict.allows)
        flow_record(flow, false, verdict_explain(verdict, NULL).text);
    if (hello->refuses_http1)
        return tls_refuse(flow, "the client does not offer HTTP/1.1, which interception needs; list the host in "
                                "tls_interception_exemptions");
    upstream_close(flow, false);
    peer_start_tls(&flow->guest, tls_new_server(&flow->proxy->tls, flow->proxy->binding, flow->name));
    flow_set_timer(flow, HANDSHAKE_MS);
    flow->stage = STAGE_HANDSHAKE;
    return true;
}

/* In some protocols the server speaks first, so one that is allowed is dialled while we go on listening. */
static bool silence_step(struct flow *flow, bool has_bytes)
{
    struct upstream *upstream = &flow->upstream;
    if (upstream->state == UPSTREAM_READY)
        peer_fill(&upstream->peer);
    bool server_has_spoken = upstream->peer.in.size > 0 || upstream->peer.has_ended;
    if (server_has_spoken || upstream->state == UPSTREAM_FAILED || flow->guest.is_closing ||
        (has_bytes && upstream->state != UPSTREAM_NONE) || (flow->is_late && flow->has_waited))
        return nameless_admit(flow);
    if (!flow->is_late)
        return false;

    flow->has_waited = true;
    struct verdict verdict = nameless_judge(flow);
    if (verdict.allows) {
        flow_set_timer(flow, 0);
        upstream_open(flow, verdict);
    } else {
        flow_set_timer(flow, port_is_web(flow->query.port) ? WEB_PATIENCE_MS : PATIENCE_MS);
    }
    return true;
}

bool admit_step(struct flow *flow)
{
    uint8_t room[SNIFF_MAX_BYTES];
    struct span bytes = peer_peek(&flow->guest, room, sizeof(room));
    flow->guest.is_closing |= flow->guest.has_failed;
    struct sniffed sniffed = sniff(bytes);
    if (sniffed.protocol != PROTOCOL_UNCLEAR)
        flow->name[0] = '\0';

    switch (sniffed.protocol) {
    case PROTOCOL_TLS:
        return tls_admit(flow, &sniffed);
    case PROTOCOL_HTTP:
        return exchange_start(flow);
    case PROTOCOL_OTHER:
        return nameless_admit(flow);
    case PROTOCOL_UNCLEAR:
        return silence_step(flow, bytes.size > 0);
    case PROTOCOL_TLS_PARTIAL:
        if (flow->guest.is_closing || (flow->is_late && flow->has_waited))
            return refuse(flow, "the TLS hello was cut short");
        if (!flow->has_waited || !evtimer_pending(flow->timer, NULL))
            flow_set_timer(flow, HANDSHAKE_MS);
        flow->has_waited = true;
        return false;
    default:
        return tls_refuse(flow, "the TLS hello is malformed");
    }
}

bool handshake_step(struct flow *flow)
{
    struct error err = { 0 };
    int r = flow->is_late ? error_set(&err, -ETIMEDOUT, "the TLS handshake took too long")
                          : peer_handshake(&flow->guest, &err);
    if (r >= 0)
        return r > 0 && exchange_start(flow);
    error_prefix(&err, "the client would not be intercepted (see tls_interception_exemptions)");
    return refuse(flow, err.message);
}
