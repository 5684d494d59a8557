/* Bytes pass both ways unread, and an end or a reset on either side reaches the other. */
#include "services/gateway/proxy/exchange.h"
#include "services/gateway/proxy/flow.h"
#include "services/gateway/proxy/sniff.h"

/* TLS or HTTP that starts slowly enough to be taken for something else could name another owner of the address. */
static bool opening_is_nameless(struct flow *flow)
{
    if (buffer_append(&flow->opening, flow->guest.in.data, flow->guest.in.size) < 0)
        return false;
    enum protocol protocol = sniff((struct span){ flow->opening.data, flow->opening.size }).protocol;
    flow->is_unclear = protocol != PROTOCOL_OTHER;
    if (!flow->is_unclear)
        buffer_clear(&flow->opening);
    return protocol == PROTOCOL_OTHER || protocol == PROTOCOL_UNCLEAR;
}

static bool bytes_pass(struct flow *flow, struct peer *from, struct peer *to)
{
    bool moved = peer_flush(to);
    if (to->out.size > 0)
        return moved;
    moved |= peer_fill(from);
    if (from->in.size == 0)
        return (from->has_ended && !from->has_failed && peer_shut(to)) || moved;

    if (from == &flow->guest && flow->is_unclear && !opening_is_nameless(flow)) {
        flow_record(flow, false, "it began as another protocol, and went on as TLS or HTTP");
        return flow_abort(flow);
    }
    /* A WebSocket's frames cannot wait for the next, so a secret is masked only where one read holds it. */
    if (to == &flow->guest && flow->exchange && flow->exchange->is_masked)
        mask_apply(&flow->proxy->secrets, from->in.data, from->in.size);
    flow->proxy->counters.bytes_forwarded += from->in.size;
    struct buffer emptied = to->out;
    to->out = from->in;
    from->in = emptied;
    return true;
}

static bool is_spent(const struct peer *from, const struct peer *to)
{
    return from->has_failed && from->in.size == 0 && to->out.size == 0;
}

bool relay_step(struct flow *flow)
{
    struct peer *guest = &flow->guest;
    struct peer *server = &flow->upstream.peer;
    if (flow->upstream.state != UPSTREAM_READY)
        return flow->upstream.state == UPSTREAM_FAILED && flow_abort(flow);

    bool moved = bytes_pass(flow, guest, server);
    moved |= bytes_pass(flow, server, guest);
    if (flow->stage == STAGE_ENDED || is_spent(guest, server) || is_spent(server, guest))
        return flow_abort(flow);
    if (guest->has_ended && server->has_ended && guest->is_shut && server->is_shut)
        return flow_linger(flow);
    return moved;
}
