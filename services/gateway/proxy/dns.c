#include "services/gateway/proxy/dns.h"

#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "lib/text.h"
#include "services/gateway/proxy/flow.h"
#include "services/gateway/proxy/question.h"

#include <arpa/inet.h>

#define LOOKUPS_MAX 256
#define QUERY_MAX_BYTES 4096
#define IDLE_MS 30000

struct lookup {
    struct proxy *proxy;
    struct question question;
    struct ask ask;
    struct flow *flow; /* Over TCP. Otherwise the next two say where the reply goes. */
    int fd;
    struct sockaddr_in client;
};

static void lookup_free(struct lookup *lookup)
{
    if (lookup->flow)
        lookup->flow->lookup = NULL;
    lookup->proxy->lookup_count--;
    ask_cancel(&lookup->ask);
    question_clear(&lookup->question);
    free(lookup);
}

static void lookup_record(const struct lookup *lookup, bool is_allowed, const char *reason)
{
    Bus__AuditEvent event = BUS__AUDIT_EVENT__INIT;
    event.kind = BUS__AUDIT_EVENT__KIND__DNS;
    event.is_allowed = is_allowed;
    event.reason = reason;
    event.host = lookup->question.name;
    event.method = lookup->question.type;
    control_record(lookup->proxy, &event);
}

static void lookup_finish(struct lookup *lookup, ldns_pkt_rcode code, const in_addr_t *addresses, size_t count)
{
    CLEANUP(buffer_clear) struct buffer reply = { 0 };
    int r = question_answer(&lookup->question, code, addresses, lookup->question.wants_address ? count : 0, &reply);
    if (r == 0 && lookup->flow) {
        uint16_t size = htons((uint16_t)reply.size);
        peer_write(&lookup->flow->guest, &size, sizeof(size));
        peer_write(&lookup->flow->guest, reply.data, reply.size);
        flow_wake(lookup->flow);
    } else if (r == 0) {
        sendto(lookup->fd, reply.data, reply.size, MSG_DONTWAIT, &lookup->client, sizeof(lookup->client));
    }
    lookup_free(lookup);
}

static void lookup_finish_with_stand_in(struct lookup *lookup)
{
    in_addr_t address = names_stand_in(&lookup->proxy->names, lookup->question.name);
    lookup_finish(lookup, LDNS_RCODE_NOERROR, &address, 1);
}

static void lookup_deny(struct lookup *lookup, const char *reason)
{
    lookup_record(lookup, false, reason);
    if (lookup->question.is_host_name)
        lookup_finish_with_stand_in(lookup);
    else
        lookup_finish(lookup, LDNS_RCODE_NXDOMAIN, NULL, 0);
}

static void on_addresses(void *context, const Proxy__Answer *answer, struct fd_list *fds)
{
    (void)fds;
    struct lookup *lookup = context;
    const Bus__Failure *failure = answer->failure;
    if (failure && failure->kind == ERROR_FORBIDDEN) {
        lookup_deny(lookup, failure->message);
        return;
    }
    struct verdict verdict = policy_judge_lookup(lookup->proxy->policy, lookup->question.name);
    lookup_record(lookup, true, verdict_explain(verdict, failure ? failure->message : NULL).text);
    for (size_t i = 0; i < answer->n_addresses; i++)
        names_remember(&lookup->proxy->names, lookup->question.name, answer->addresses[i]);
    if (failure)
        lookup_finish(lookup, failure->kind == ERROR_NOT_FOUND ? LDNS_RCODE_NXDOMAIN : LDNS_RCODE_SERVFAIL, NULL, 0);
    else if (answer->n_addresses == 1 && answer->addresses[0] == inet_addr(TAP_ADDRESS))
        lookup_finish_with_stand_in(lookup);
    else
        lookup_finish(lookup, LDNS_RCODE_NOERROR, answer->addresses, answer->n_addresses);
}

static void lookup_start(struct lookup *lookup)
{
    struct proxy *proxy = lookup->proxy;
    if (!lookup->question.is_host_name) {
        lookup_deny(lookup, "it is not a host name");
        return;
    }
    struct verdict verdict = policy_judge_lookup(proxy->policy, lookup->question.name);
    if (!verdict.allows) {
        lookup_deny(lookup, verdict_explain(verdict, NULL).text);
    } else if (!lookup->question.wants_address) {
        lookup_record(lookup, true, verdict_explain(verdict, "only IPv4 addresses are answered").text);
        lookup_finish(lookup, LDNS_RCODE_NOERROR, NULL, 0);
    } else if (proxy->lookup_count > LOOKUPS_MAX) {
        lookup_record(lookup, false, "too many look-ups are under way");
        lookup_finish(lookup, LDNS_RCODE_SERVFAIL, NULL, 0);
    } else {
        Proxy__Lookup wanted = PROXY__LOOKUP__INIT;
        wanted.name = lookup->question.name;
        Proxy__ToControl message = PROXY__TO_CONTROL__INIT;
        message.what_case = PROXY__TO_CONTROL__WHAT_LOOKUP;
        message.lookup = &wanted;
        ask_start(proxy, &lookup->ask, &message);
    }
}

/* NULL for what is not a query. */
static struct lookup *lookup_new(struct proxy *proxy, struct span bytes)
{
    struct lookup *lookup = malloc(sizeof(*lookup));
    if (!lookup)
        return NULL;
    *lookup = (struct lookup){ .proxy = proxy, .ask = { .done = on_addresses, .context = lookup } };
    proxy->lookup_count++;
    if (bytes.size <= QUERY_MAX_BYTES && question_read(bytes, &lookup->question) == 0)
        return lookup;
    lookup_record(lookup, false, "it is not a DNS query");
    lookup_free(lookup);
    return NULL;
}

void dns_on_datagram(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    uint8_t bytes[QUERY_MAX_BYTES];
    struct sockaddr_in client = { 0 };
    ssize_t size = recvfrom(fd, bytes, sizeof(bytes), MSG_DONTWAIT, &client, &(socklen_t){ sizeof(client) });
    struct lookup *lookup = size >= 0 ? lookup_new(argument, (struct span){ bytes, (size_t)size }) : NULL;
    if (!lookup)
        return;
    lookup->fd = fd;
    lookup->client = client;
    lookup_start(lookup);
}

bool dns_step(struct flow *flow)
{
    struct peer *guest = &flow->guest;
    bool moved = peer_flush(guest);
    moved |= peer_fill(guest);
    if (flow->lookup || !peer_has_room(guest))
        return moved;

    struct reader in = reader_of(guest->in.data, guest->in.size);
    struct span query;
    if (!reader_counted(&in, 2, &query))
        return guest->has_ended || flow->is_late || peer_is_full(guest) ? flow_linger(flow) : moved;

    flow_set_timer(flow, IDLE_MS);
    flow->lookup = lookup_new(flow->proxy, query);
    buffer_consume(&guest->in, guest->in.size - in.left);
    if (!flow->lookup)
        return flow_abort(flow);
    flow->lookup->flow = flow;
    lookup_start(flow->lookup);
    return true;
}

void dns_forget(struct flow *flow)
{
    if (flow->lookup)
        lookup_free(flow->lookup);
}
