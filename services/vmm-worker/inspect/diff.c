/* Has a helper VM list how two states of a disk differ, and hands the list on unread. */
#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "lib/helper_link.h"
#include "lib/log.h"
#include "lib/text.h"
#include "proto/inspect.pb-c.h"
#include "services/vmm-worker/inspect/divergence.h"
#include "services/vmm-worker/inspect/inspect.h"
#include "services/vmm-worker/inspect/listings.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/snapshot/pin.h"

#include <inttypes.h>

#define PART_BYTES ((size_t)128 * 1024)

struct comparison {
    struct pin pins[2];
    struct helper_drive drives[2];
    struct helper *helper;
    struct divergence *divergence;
};

static void comparison_clear(struct comparison *comparison)
{
    free(comparison->divergence);
    helper_stopp(&comparison->helper);
    for (size_t i = 0; i < ARRAY_SIZE(comparison->pins); i++)
        pin_release(&comparison->pins[i]);
}

static int start(struct comparison *comparison, struct worker *worker, const Bus__DiffRequest *request,
                 struct error *err)
{
    struct helper_order order = { 0 };
    text_copy(order.tenant.text, sizeof(order.tenant.text), request->target->tenant);
    int r = helper_reserve(worker->helpers, order, &comparison->helper, err);
    if (r < 0)
        return r;

    const char *const references[] = { request->from, request->to };
    struct deadline deadline = deadline_in(HELPER_WAIT_MS);
    for (size_t i = 0; i < ARRAY_SIZE(references); i++) {
        r = pin_disk(worker, request->target, references[i], deadline, &comparison->pins[i], err);
        if (r < 0)
            return r;
        comparison->drives[i] = (struct helper_drive){ comparison->pins[i].volume, VOLUME_DISK_FILE };
    }
    return helper_boot(comparison->helper, comparison->drives, ARRAY_SIZE(references), err);
}

/* The mounts come first, because replaying a journal changes the disk. */
static int find_divergence(struct comparison *comparison, struct worker *worker, struct deadline deadline,
                           struct error *err)
{
    char paths[2][PATH_MAX];
    for (unsigned i = 0; i < ARRAY_SIZE(paths); i++) {
        const char *name = comparison->pins[i].snapshot_id;
        int r = helper_mount(comparison->helper, i, deadline, err);
        if (r < 0)
            return error_wrap(err, r, "cannot read %s", name[0] ? name : "the sandbox's disk");
        helper_drive_path(worker->machines, &comparison->drives[i], paths[i]);
    }
    return divergence_find(paths[0], paths[1], &comparison->divergence, err);
}

static int compare(struct comparison *comparison, const char *path, struct deadline deadline, struct error *err)
{
    Helper__Compare request = HELPER__COMPARE__INIT;
    request.path = path;
    request.changed = comparison->divergence->bounds;
    request.n_changed = 2 * comparison->divergence->count;
    Helper__Call call = HELPER__CALL__INIT;
    call.call_case = HELPER__CALL__CALL_COMPARE;
    call.compare = &request;
    return helper_ask(comparison->helper, &call, NULL, deadline, err);
}

static int fetch_list(struct helper *helper, struct buffer *list, struct deadline deadline, struct error *err)
{
    Helper__ReadChanges request = HELPER__READ_CHANGES__INIT;
    Helper__Call call = HELPER__CALL__INIT;
    call.call_case = HELPER__CALL__CALL_READ_CHANGES;
    call.read_changes = &request;
    do {
        request.offset = list->size;
        int r = helper_ask(helper, &call, list, deadline, err);
        if (r < 0)
            return r;
        if (list->size > CHANGES_MAX_BYTES)
            return error_refuse(err, ERROR_PRECONDITION, "the helper VM sent too long a list");
    } while (list->size - request.offset >= GUEST_CHUNK_BYTES);
    return 0;
}

static int make_list(struct worker *worker, const Bus__DiffRequest *request, const struct listing_key *key,
                     struct error *err)
{
    uint64_t started_ms = clock_monotonic_ms();
    CLEANUP(comparison_clear) struct comparison comparison = { 0 };
    int r = start(&comparison, worker, request, err);
    if (r < 0)
        return r;

    uint64_t booted_ms = clock_monotonic_ms();
    struct deadline deadline = deadline_in(COMPARISON_MAX_MS);
    CLEANUP(buffer_clear) struct buffer list = { 0 };
    r = find_divergence(&comparison, worker, deadline, err);
    if (r == 0)
        r = compare(&comparison, request->path, deadline, err);
    if (r == 0)
        r = fetch_list(comparison.helper, &list, deadline, err);
    /* Asking again would not help, so this is no ERROR_TIMEOUT. */
    if (r == -ETIMEDOUT)
        return error_refuse(err, ERROR_PRECONDITION,
                            "the comparison was given up after %" PRIu64 " s: narrow it with a path",
                            (clock_monotonic_ms() - booted_ms) / 1000);
    if (r < 0)
        return r;

    log_info("%s: compared two disks that differ in %zu ranges: %" PRIu64 " ms for a helper VM, then %" PRIu64 " ms",
             key->sandbox.text, comparison.divergence->count, booted_ms - started_ms, clock_monotonic_ms() - booted_ms);
    return listings_keep(worker->listings, key, &list) < 0 ? error_no_memory(err) : 0;
}

static int find_key(struct worker *worker, const Bus__DiffRequest *request, struct listing_key *out, struct error *err)
{
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = NULL;
    int r = registry_find_target(worker->registry, request->target, &sandbox, err);
    if (r >= 0)
        *out = (struct listing_key){ sandbox->id, request->id };
    return r;
}

int rpc_diff(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct worker *worker = context;
    struct listings *listings = worker->listings;
    const Bus__DiffRequest *request = message;
    struct listing_key key;
    int r = find_key(worker, request, &key, err);
    if (r < 0)
        return r;

    CLEANUP(buffer_clear) struct buffer part = { 0 };
    r = listings_read(listings, &key, request->offset, PART_BYTES, &part);
    if (r == -ENOENT && request->offset == 0) {
        r = make_list(worker, request, &key, err);
        if (r < 0)
            return r;
        r = listings_read(listings, &key, 0, PART_BYTES, &part);
    }
    if (r == -ENOENT) {
        r = error_refuse(err, ERROR_CONFLICT, "this diff is no longer kept: ask for it again, without a cursor");
        error_add_detail(err, "reason", "cursor_expired");
        return r;
    }
    if (r < 0)
        return error_no_memory(err);

    Bus__DiffPart reply = BUS__DIFF_PART__INIT;
    reply.list = (ProtobufCBinaryData){ part.size, part.data };
    reply.more = r > 0;
    bus_reply(caller, &reply.base);
    return 0;
}
