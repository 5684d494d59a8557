#include "services/api/proxy/relay.h"

#include "lib/guest_link.h"
#include "services/api/http/peer.h"
#include "services/api/http/websocket.h"

/* Answers to pings, too, have to stop somewhere. */
#define BACKLOG_MAX_BYTES (4 * GUEST_CHUNK_BYTES)

/* How long the guest has to take what a client sent before it left. */
#define DELIVERY_MS 30000

struct relay {
    struct tunnel *tunnel;
    enum relay_framing framing;
    struct peer peer;
    struct websocket *socket; /* NULL for RELAY_RAW. */
    bool message_has_bytes;
    bool client_has_ended, server_has_ended;
    struct error err;
};

static int take_bytes(void *context, struct span bytes)
{
    struct relay *relay = context;
    return tunnel_send(relay->tunnel, bytes, &relay->err);
}

static int take_part(void *context, struct websocket_part part)
{
    struct relay *relay = context;
    if (part.is_text || relay->client_has_ended) {
        websocket_close(relay->socket, WSLAY_CODE_UNSUPPORTED_DATA,
                        part.is_text ? "a tcp port takes binary messages" : "this direction has ended");
        return 0;
    }
    if (part.is_end && !relay->message_has_bytes && relay->framing == RELAY_HALVES) {
        relay->client_has_ended = true;
        tunnel_send_end(relay->tunnel);
    }
    relay->message_has_bytes = !part.is_end;
    return take_bytes(relay, part.bytes);
}

static int pass_received(struct relay *relay)
{
    struct buffer *received = &relay->tunnel->received;
    struct span bytes = { received->data, received->size };
    int r = 0;
    if (bytes.size > 0)
        r = relay->socket ? websocket_send_binary(relay->socket, bytes)
                          : buffer_append(&relay->peer.out, bytes.data, bytes.size);
    buffer_clear(received);

    if (r == 0 && relay->tunnel->has_ended && !relay->server_has_ended) {
        relay->server_has_ended = true;
        if (relay->framing == RELAY_HALVES)
            r = websocket_send_binary(relay->socket, (struct span){ (const uint8_t *)"", 0 });
    }
    return r < 0 ? error_no_memory(&relay->err) : 0;
}

static bool is_over(const struct relay *relay)
{
    if (relay->peer.has_ended || (relay->socket && !websocket_is_open(relay->socket)))
        return true;
    bool input_is_done = relay->client_has_ended && !relay->tunnel->is_sending;
    return relay->server_has_ended && (relay->framing != RELAY_HALVES || input_is_done);
}

static int turn(struct relay *relay)
{
    /* With room for more than one chunk, the next read sets off before this one goes to the client. */
    struct waitset set = waitset_until(DEADLINE_NEVER);
    int r = tunnel_step(relay->tunnel, GUEST_CHUNK_BYTES + 1, &set, &relay->err);
    if (r >= 0 && relay->peer.out.size == 0)
        r = pass_received(relay);
    if (r < 0 || is_over(relay))
        return r;

    if (!tunnel_has_room(relay->tunnel) || relay->peer.out.size >= BACKLOG_MAX_BYTES)
        return peer_wait(&relay->peer, &set, NULL, NULL);
    if (relay->socket)
        return peer_wait(&relay->peer, &set, websocket_feed, relay->socket);
    return peer_wait(&relay->peer, &set, take_bytes, relay);
}

static void deliver_rest(struct relay *relay)
{
    for (struct deadline until = deadline_in(DELIVERY_MS); !deadline_passed(until);) {
        struct waitset set = waitset_until(until);
        /* The server may have to get its own bytes out before it reads on. */
        buffer_clear(&relay->tunnel->received);
        if (tunnel_step(relay->tunnel, 2 * GUEST_CHUNK_BYTES, &set, &relay->err) < 0 || !relay->tunnel->is_sending)
            return;
        if (relay->tunnel->received.size > 0)
            waitset_hurry(&set);
        waitset_wait(&set, -1, 0);
    }
}

void relay_run(struct tunnel *tunnel, enum relay_framing framing, int fd, struct span early)
{
    struct relay relay = { .tunnel = tunnel, .framing = framing, .peer = peer_of(fd, early) };
    if (framing != RELAY_RAW && !(relay.socket = websocket_new(&relay.peer.out, take_part, &relay)))
        return;

    int r = 0;
    while (r == 0 && !is_over(&relay))
        r = turn(&relay);
    if (r == 0 && !relay.server_has_ended)
        deliver_rest(&relay);
    tunnel_clear(tunnel);

    if (relay.socket && r < 0)
        websocket_close(relay.socket, WSLAY_CODE_INTERNAL_SERVER_ERROR, relay.err.message);
    else if (relay.socket)
        websocket_close(relay.socket, WSLAY_CODE_NORMAL_CLOSURE, "");
    peer_part(&relay.peer);
    websocket_freep(&relay.socket);
}
