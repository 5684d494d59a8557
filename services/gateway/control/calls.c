#include "services/gateway/control/calls.h"

#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "lib/text.h"
#include "services/gateway/control/dial.h"
#include "services/gateway/control/errand.h"
#include "services/gateway/verdict.h"

#include <arpa/inet.h>
#include <string.h>

/* Beside one for each connection: look-ups, and calls for connections that have since closed. */
#define SPARE_CALLS 512
/* A request that needs a secret fails soon after the broker has. */
#define BROKER_ABSENCE_MS 1000

struct call {
    struct ticket ticket;
    uint64_t number;
    char name[HOST_NAME_SIZE];
    in_addr_t address;
    uint16_t port;        /* 0 for a look-up. */
    Bus__AuditEvent *use; /* Of a secret. */
};

static void call_answer(struct call *call, Proxy__Answer *answer, int fd)
{
    station_answer(call->ticket, call->number, answer, fd);
    message_free(call->use);
    free(call);
}

static void call_fail(struct call *call, const struct error *failure)
{
    struct failure_view view;
    Proxy__Answer answer = PROXY__ANSWER__INIT;
    answer.failure = failure_view_init(&view, failure);
    call_answer(call, &answer, -1);
}

static void call_give_addresses(struct call *call, in_addr_t *addresses, size_t count, int fd)
{
    Proxy__Answer answer = PROXY__ANSWER__INIT;
    answer.addresses = addresses;
    answer.n_addresses = count;
    call_answer(call, &answer, fd);
}

/* The one in force now, which allows nothing once the proxy has gone. */
static const Bus__Policy *call_policy(const struct call *call)
{
    static const Bus__Policy closed = BUS__POLICY__INIT;
    const struct station *station = ticket_redeem(call->ticket);
    return station && station->binding->policy ? station->binding->policy : &closed;
}

static int connection_check(const struct call *call, in_addr_t address, struct error *err)
{
    struct query query = { QUERY_CONNECTION, call->name, address, call->port };
    struct verdict verdict = policy_judge(call_policy(call), &query);
    return verdict.allows ? 0 : error_refuse(err, ERROR_FORBIDDEN, "%s", verdict_explain(verdict, NULL).text);
}

/* Keeps those that may be reached, with the one that the guest dialled in front. It fails if none is left. */
static int addresses_sift(const struct call *call, const struct addresses *found, struct addresses *out,
                          struct error *err)
{
    CLEANUP(interfaces_freep) struct ifaddrs *own = NULL;
    if (getifaddrs(&own) < 0)
        return error_errno(err, -errno, "cannot list the host's addresses");
    const struct control *control = call->ticket.control;
    const struct station *station = ticket_redeem(call->ticket);
    struct ranges tenants;
    int r = ranges_parse(station ? station->binding->allow_private : "", &tenants, err);
    if (r < 0)
        return r;
    const struct reach reach = { &control->opened, &tenants, &control->fleet, own };

    r = error_refuse(err, ERROR_NOT_FOUND, "the name has no IPv4 address");
    *out = (struct addresses){ 0 };
    for (size_t i = 0; i < found->count; i++) {
        in_addr_t address = found->list[i];
        const char *kind = reach_refusal(address, &reach);
        if (kind) {
            r = error_refuse(err, ERROR_FORBIDDEN, "denied: it %s %s", *call->name ? "resolves to" : "is", kind);
        } else if (call->port == 0 || (r = connection_check(call, address, err)) == 0) {
            size_t place = address == call->address ? 0 : out->count;
            out->list[out->count++] = out->list[place];
            out->list[place] = address;
        }
    }
    return out->count > 0 ? 0 : error_negative(r);
}

static void on_dialled(void *context, int fd, in_addr_t address, const struct error *failure)
{
    if (failure)
        call_fail(context, failure);
    else
        call_give_addresses(context, &address, 1, fd);
}

static void on_attempt(void *context, const struct sockaddr_in *from, const struct sockaddr_in *to)
{
    const struct call *call = context;
    const struct station *station = ticket_redeem(call->ticket);
    Bus__Connection connection = BUS__CONNECTION__INIT;
    connection.source_address = from->sin_addr.s_addr;
    connection.source_port = ntohs(from->sin_port);
    connection.address = to->sin_addr.s_addr;
    connection.port = ntohs(to->sin_port);
    connection.name = call->name;
    if (station)
        journal_trace(station->journal, &connection);
}

static void on_resolved(void *context, const struct addresses *found, const struct error *failure)
{
    struct call *call = context;
    struct control *control = call->ticket.control;
    struct error err = { 0 };
    struct addresses usable = { 0 };
    int r = 0;
    if (failure && *control->upstream_proxy.host) {
        /* In many company networks only that proxy can resolve outside names. The address of the tap tells the proxy
         * so. */
        usable = (struct addresses){ 1, { inet_addr(TAP_ADDRESS) } };
        r = call->port ? connection_check(call, usable.list[0], &err) : 0;
    } else if (failure) {
        r = error_refuse(&err, failure->kind, "%s", failure->message);
    } else if (call->port || found->count > 0) {
        r = addresses_sift(call, found, &usable, &err);
    }

    const struct station *station = ticket_redeem(call->ticket);
    if (r == 0 && call->port && station && !journal_can_trace(station->journal))
        r = error_refuse(&err, ERROR_UNAVAILABLE, "connections are being made faster than they can be recorded");
    if (r < 0)
        call_fail(call, &err);
    else if (call->port)
        dial_start(control, call->name, &usable, call->port, (struct dial_watcher){ on_attempt, on_dialled, call });
    else
        call_give_addresses(call, usable.list, usable.count, -1);
}

static void name_resolve(struct call *call, const char *name)
{
    struct error err = { 0 };
    struct verdict verdict = { false };
    if (host_name_normalize(name, strlen(name), call->name) == 0)
        verdict = policy_judge_lookup(call_policy(call), call->name);
    if (verdict.allows) {
        resolver_look_up(call->ticket.control->resolver, call->name, on_resolved, call);
        return;
    }
    error_format(&err, ERROR_FORBIDDEN, 0, "%s", verdict_explain(verdict, "its name may not be looked up").text);
    call_fail(call, &err);
}

static void dial_handle(struct call *call, const Proxy__Dial *dial)
{
    call->address = dial->address;
    call->port = (uint16_t)dial->port;
    if (call->port == 0)
        call_fail(call, &(struct error){ ERROR_FORBIDDEN, "denied: there is no port 0" });
    else if (*dial->name)
        name_resolve(call, dial->name);
    else
        on_resolved(call, &(struct addresses){ 1, { dial->address } }, NULL);
}

static void on_lease(void *context, const void *lease, const struct error *failure)
{
    struct call *call = context;
    struct station *station = ticket_redeem(call->ticket);
    if (station) {
        Bus__AuditEvent use = *call->use;
        use.is_allowed = !failure;
        use.reason = failure ? failure->message : "leased for this request";
        journal_add(station->journal, &use);
    }
    Proxy__Answer answer = PROXY__ANSWER__INIT;
    answer.lease = (Bus__Lease *)lease;
    if (failure)
        call_fail(call, failure);
    else
        call_answer(call, &answer, -1);
}

static void lease_handle(struct call *call, const Bus__Binding *binding, const Bus__LeaseRequest *wanted)
{
    const Bus__Policy *policy = call_policy(call);
    Bus__AuditEvent use = BUS__AUDIT_EVENT__INIT;
    use.kind = BUS__AUDIT_EVENT__KIND__CREDENTIAL;
    use.host = wanted->host;
    use.port = wanted->port;
    use.method = wanted->method;
    use.path = wanted->path;
    use.secret = NULL;
    for (size_t i = 0; i < policy->n_grants; i++)
        if (strcmp(policy->grants[i]->id, wanted->grant_id) == 0)
            use.secret = policy->grants[i]->secret;
    if (!use.secret || !(call->use = message_copy(&use.base))) {
        call_fail(call, &(struct error){ ERROR_UNAVAILABLE, "the policy has no such grant any more" });
        return;
    }

    Bus__LeaseRequest request = *wanted;
    request.base.n_unknown_fields = 0;
    request.tenant = binding->tenant;
    request.sandbox_id = binding->sandbox_id;
    request.owner_host = call->ticket.control->service->host_name;
    request.generation = binding->generation;
    errand_run(call->ticket.control, &(struct errand){ SUBJECT_BROKER ".lease", &request.base, &bus__lease__descriptor,
                                                       BROKER_ABSENCE_MS, on_lease, call });
}

/* A proxy speaks only for the network: it cannot write a command or a secret's use into the log. */
static int events_handle(struct station *station, const Proxy__ToControl *message)
{
    for (size_t i = 0; i < message->n_events; i++) {
        const Bus__AuditEvent *event = message->events[i];
        bool is_network = event->kind == BUS__AUDIT_EVENT__KIND__DNS || event->kind == BUS__AUDIT_EVENT__KIND__EGRESS;
        if (!is_network || *event->secret)
            return -EPROTO;
        journal_add(station->journal, event);
    }
    return 0;
}

int call_handle(struct station *station, const Proxy__ToControl *message)
{
    Proxy__ToControl__WhatCase what = message->what_case;
    if (message->n_events > 0)
        return events_handle(station, message);
    if (what != PROXY__TO_CONTROL__WHAT_LOOKUP && what != PROXY__TO_CONTROL__WHAT_DIAL &&
        what != PROXY__TO_CONTROL__WHAT_LEASE)
        return -EPROTO;
    struct call *call = malloc(sizeof(*call));
    if (!call)
        return -ENOMEM;
    *call = (struct call){ ticket_of(station), message->call };

    if (++station->calls_open > station->control->settings->max_connections + SPARE_CALLS)
        call_fail(call, &(struct error){ ERROR_UNAVAILABLE, "the sandbox has too many connections under way" });
    else if (what == PROXY__TO_CONTROL__WHAT_LOOKUP)
        name_resolve(call, message->lookup->name);
    else if (what == PROXY__TO_CONTROL__WHAT_DIAL)
        dial_handle(call, message->dial);
    else
        lease_handle(call, station->binding, message->lease);
    return 0;
}
