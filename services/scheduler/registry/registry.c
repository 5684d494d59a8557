#include "services/scheduler/registry/registry.h"

#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/egress/reach.h"
#include "lib/snapshot_deletion.h"
#include "proto/registry.pb-c.h"
#include "proto/template.pb-c.h"

#include <string.h>

/* Each waits for a few reads and a write. */
#define THREADS_MAX 256
#define CATCH_UP_MS 5000
#define DELETE_MS 30000

static int handle_addresses(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    (void)message;
    struct registry *registry = context;
    int r = bucket_watch_catch_up(registry->fleet->watch, deadline_in(CATCH_UP_MS), err);
    if (r < 0)
        return r;
    in_addr_t own[HOST_ADDRESSES_MAX];
    CLEANUP(buffer_clear) struct buffer list = { 0 };
    r = buffer_append(&list, own, own_addresses_list(own) * sizeof(*own));

    LOCK_SCOPE(&registry->fleet->lock);
    for (size_t i = 0; r == 0 && i < registry->fleet->host_count; i++) {
        const Bus__Host *host = registry->fleet->hosts[i];
        if (host->n_addresses <= HOST_ADDRESSES_MAX)
            r = buffer_append(&list, host->addresses, host->n_addresses * sizeof(*own));
    }
    if (r < 0)
        return error_no_memory(err);
    Bus__Addresses reply = BUS__ADDRESSES__INIT;
    reply.addresses = (uint32_t *)list.data;
    reply.n_addresses = list.size / sizeof(*own);
    bus_reply(caller, &reply.base);
    return 0;
}

/* For the host that keeps a tenant's templates. Their layers lie wherever they were built. */
static int handle_layer_delete(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct registry *registry = context;
    const Bus__SnapshotRequest *request = message;
    CLEANUP(message_freep) Bus__Snapshot *snapshot = NULL;
    int r = bucket_get(registry->bus, BUCKET_SNAPSHOTS, request->snapshot_id, &bus__snapshot__descriptor, &snapshot,
                       NULL, err);
    if (r == 0 && !snapshot->is_template)
        r = error_refuse(err, ERROR_FORBIDDEN, "%s is not a layer of a template", snapshot->id);
    CLEANUP(message_freep) Bus__Catalogue *catalogue = NULL;
    if (r == 0 && (bucket_get(registry->bus, BUCKET_DEPOTS, snapshot->tenant, &bus__catalogue__descriptor, &catalogue,
                              NULL, err) < 0 ||
                   strcmp(catalogue->host, caller->host) != 0))
        r = error_refuse(err, ERROR_UNAVAILABLE, "this host is not known to keep that tenant's templates");
    if (r == 0)
        r = snapshot_ask_deletion(registry->bus, snapshot, caller->host, deadline_in(DELETE_MS), err);
    if (r == 0)
        bus_reply(caller, NULL);
    return r;
}

int registry_start(struct registry *registry, struct error *err)
{
    static const struct bus_method methods[] = {
        { "get", &bus__record_request__descriptor, handle_record_get, .is_for_hosts = true },
        { "write", &bus__record_request__descriptor, handle_record_write, .is_for_hosts = true },
        { "compact", &bus__record_request__descriptor, handle_record_compact, .is_for_hosts = true },
        { "layer_delete", &bus__snapshot_request__descriptor, handle_layer_delete, .is_for_hosts = true },
        { "addresses", &bus__empty__descriptor, handle_addresses, .is_for_hosts = true },
        { "allot", &bus__allot_request__descriptor, handle_allot, .is_for_hosts = true },
        { "meter", &bus__meter_request__descriptor, handle_meter, .is_for_hosts = true },
    };
    return bus_serve(registry->bus, SUBJECT_REGISTRY, methods, ARRAY_SIZE(methods), THREADS_MAX, registry, err);
}
