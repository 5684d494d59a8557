#include "services/scheduler/create.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/random.h"
#include "proto/scheduler.pb-c.h"

#include <poll.h>
#include <string.h>

/* Each create that waits for its operation holds a thread. */
#define THREADS_MAX 256
#define WORKER_MS 30000
#define PING_MS 1000
#define ROUNDS_MAX 3
#define SWAPS_MAX 6

/* A refusal means that the worker kept nothing. Without an answer, it may have taken the sandbox. */
static bool is_refusal(const struct error *err)
{
    return err->kind != ERROR_UNAVAILABLE && err->kind != ERROR_TIMEOUT;
}

/* Another scheduler, which has a repeat of the request, may have placed the sandbox anew. */
static int owner_withdraw(struct bus *bus, const char *sandbox_id, const Bus__Owner *refused, struct error *err)
{
    CLEANUP(message_freep) Bus__Owner *owner = NULL;
    uint64_t revision = 0;
    int r = bucket_get(bus, BUCKET_OWNERS, sandbox_id, &bus__owner__descriptor, &owner, &revision, err);
    if (r == 0 && owner->placement == refused->placement && owner->generation == 1)
        r = bucket_delete_at(bus, BUCKET_OWNERS, sandbox_id, revision, err);
    return r == -ENOENT || r == -EEXIST ? 0 : r;
}

static int create_forward(struct bus *bus, const Bus__Owner *owner, const Bus__CreateRequest *request,
                          Bus__Operation **out, struct error *err)
{
    if (!name_is_valid(owner->host))
        return error_set(err, -EBADMSG, "the owner of %s is damaged", request->target->sandbox_id);
    Bus__Target target = *request->target;
    target.generation = owner->generation;
    Bus__CreateRequest placed = *request;
    placed.target = &target;
    placed.placement = owner->placement;
    int r = bus_call(bus, subject_of_worker(owner->host, "create").text, &placed.base, &bus__operation__descriptor, out,
                     deadline_in((uint64_t)request->wait_ms + WORKER_MS), err);

    struct error cleanup = { 0 };
    if (r < 0 && is_refusal(err) && owner_withdraw(bus, target.sandbox_id, owner, &cleanup) < 0)
        log_warn("cannot remove the owner of %s: %s", target.sandbox_id, cleanup.message);
    return r;
}

/* The request may be a repeat, which belongs where the first one went. With no trace of one, this fails
 * and leaves `err` as the caller had it. */
static int create_repeat(struct bus *bus, const Bus__CreateRequest *request, Bus__Operation **out, struct error *err)
{
    struct error lookup = { 0 };
    CLEANUP(message_freep) Bus__Owner *owner = NULL;
    int r = bucket_get(bus, BUCKET_OWNERS, request->target->sandbox_id, &bus__owner__descriptor, &owner, NULL, &lookup);
    if (r == 0)
        return create_forward(bus, owner, request, out, err);
    if (r == -ENOENT)
        r = bucket_get(bus, BUCKET_OPERATIONS, request->operation_id, &bus__operation__descriptor, out, NULL, &lookup);
    if (r == -ENOENT)
        return -ESRCH;
    *err = lookup;
    return r;
}

/* The revision at which to place a sandbox that has no owner. */
static int vacancy_read(struct bus *bus, const char *sandbox_id, uint64_t *out, struct error *err)
{
    CLEANUP(packed_clear) ProtobufCBinaryData owner = { 0 };
    uint64_t revision = 0;
    int r = bucket_get_packed(bus, BUCKET_OWNERS, sandbox_id, &owner, &revision, err);
    *out = r == -ENOENT && revision != 0 ? revision : BUCKET_UNWRITTEN;
    return r == -ENOENT ? 0 : r;
}

static int create_on(struct bus *bus, const char *host, const Bus__CreateRequest *request, Bus__Operation **out,
                     struct error *err)
{
    Bus__Owner owner = BUS__OWNER__INIT;
    owner.format = RECORD_FORMAT;
    owner.host = host;
    owner.generation = 1;
    owner.placement = random_u64();
    uint64_t revision = BUCKET_UNWRITTEN;
    for (unsigned tries = 0; tries < SWAPS_MAX; tries++) {
        int r = bucket_swap(bus, BUCKET_OWNERS, request->target->sandbox_id, &owner.base, revision, err);
        if (r != -EEXIST)
            return r < 0 ? r : create_forward(bus, &owner, request, out, err);
        /* An owner is gone again after a refusal, but also once the sandbox is deleted, and this may be a late copy of
         * its create. Only the operation tells which, so that is read after the revision. */
        if ((r = vacancy_read(bus, request->target->sandbox_id, &revision, err)) < 0 ||
            (r = create_repeat(bus, request, out, err)) != -ESRCH)
            return r;
    }
    return error_refuse(err, ERROR_UNAVAILABLE, "a repeat of this request is still being placed");
}

/* Once a host is the owner, only its refusal frees the sandbox for another. So one that has gone is found out first. */
static bool host_answers(struct bus *bus, const char *host)
{
    struct error ignored = { 0 };
    CLEANUP(bus_pending_freep) struct bus_pending *ping = NULL;
    return bus_send(bus, subject_of_worker(host, "ping").text, NULL, &ping, &ignored) == 0 &&
           deadline_poll(deadline_in(PING_MS), bus_pending_fd(ping), POLLIN) >= 0 &&
           bus_pending_take(ping, NULL, NULL, &ignored) == 0;
}

/* If no choice answers, the first is waited for: it may only be restarting. */
static int create_on_any(struct scheduler *scheduler, const struct placement *placement,
                         const Bus__CreateRequest *request, Bus__Operation **out, struct error *err)
{
    int r = 0;
    for (size_t i = 0; placement->count > 1 && i < placement->count; i++) {
        if (host_answers(scheduler->bus, placement->hosts[i])) {
            r = create_on(scheduler->bus, placement->hosts[i], request, out, err);
            if (r == 0 || err->kind != ERROR_CAPACITY)
                return r;
        }
        fleet_shun(&scheduler->fleet, placement->hosts[i]);
    }
    if (r < 0)
        return r;
    r = create_on(scheduler->bus, placement->hosts[0], request, out, err);
    if (r < 0)
        fleet_shun(&scheduler->fleet, placement->hosts[0]);
    return r;
}

static int create_place(struct scheduler *scheduler, const struct demand *demand, const Bus__CreateRequest *request,
                        Bus__Operation **out, struct error *err)
{
    for (unsigned round = 1;; round++) {
        struct placement placement;
        if (fleet_place(&scheduler->fleet, demand, &placement, err) < 0)
            return create_repeat(scheduler->bus, request, out, err);
        int r = create_on_any(scheduler, &placement, request, out, err);
        if (r == 0 || err->kind != ERROR_CAPACITY || round == ROUNDS_MAX)
            return r;
    }
}

static int create_from_snapshot(struct scheduler *scheduler, const Bus__CreateRequest *request, Bus__Operation **out,
                                struct error *err)
{
    struct bus *bus = scheduler->bus;
    struct snapshot_id id;
    if (snapshot_id_parse(request->snapshot_id, &id) < 0)
        return error_refuse(err, ERROR_INVALID, "malformed snapshot ID");
    CLEANUP(message_freep) Bus__Snapshot *snapshot = NULL;
    int r = bucket_get(bus, BUCKET_SNAPSHOTS, id.text, &bus__snapshot__descriptor, &snapshot, NULL, err);
    if (r < 0 && r != -ENOENT)
        return r;
    if (r < 0 || strcmp(snapshot->tenant, request->target->tenant) != 0) {
        error_format(err, ERROR_NOT_FOUND, 0, "no such snapshot");
        return create_repeat(bus, request, out, err);
    }
    if (!snapshot->bundle[0] && request->n_host_labels == 0)
        return create_on(bus, snapshot->host, request, out, err);

    Bus__Resources size;
    struct demand demand = demand_of_snapshot(request, snapshot, &size);
    return create_place(scheduler, &demand, request, out, err);
}

static int handle_create(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    const Bus__CreateRequest *request = message;
    struct sandbox_id sandbox;
    struct operation_id operation_id;
    if (!request->target || sandbox_id_parse(request->target->sandbox_id, &sandbox) < 0 ||
        operation_id_parse(request->operation_id, &operation_id) < 0)
        return error_refuse(err, ERROR_INVALID, "a create needs the IDs of its sandbox and its operation");

    CLEANUP(message_freep) Bus__Operation *operation = NULL;
    struct scheduler *scheduler = context;
    struct demand demand = demand_of_create(request);
    int r = request->snapshot_id[0] ? create_from_snapshot(scheduler, request, &operation, err)
                                    : create_place(scheduler, &demand, request, &operation, err);
    if (r < 0 || !operation)
        return r;
    bus_reply(caller, &operation->base);
    log_info("%s: placed on %s", sandbox.text, operation->host);
    return 0;
}

int scheduler_start(struct scheduler *scheduler, struct bus *bus, struct error *err)
{
    static const struct bus_method methods[] = {
        { "create", &bus__create_request__descriptor, handle_create },
    };
    scheduler->bus = bus;
    return bus_serve(bus, SUBJECT_SCHEDULER, methods, ARRAY_SIZE(methods), THREADS_MAX, scheduler, err);
}
