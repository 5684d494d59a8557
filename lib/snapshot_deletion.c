#include "lib/snapshot_deletion.h"

#include "lib/id.h"
#include "proto/worker.pb-c.h"

#include <string.h>

static int ask(struct bus *bus, const Bus__Snapshot *snapshot, const char *host, struct deadline deadline,
               struct error *err)
{
    if (!name_is_valid(host))
        return error_set(err, -EBADMSG, "the record of %s names no host", snapshot->id);
    Bus__SnapshotRequest request = BUS__SNAPSHOT_REQUEST__INIT;
    request.tenant = snapshot->tenant;
    request.snapshot_id = snapshot->id;
    struct subject subject = bus_is_confined(bus) ? subject_from_host(SUBJECT_REGISTRY, host, "layer_delete")
                                                  : subject_of_worker(host, "snapshot_delete");
    return bus_call(bus, subject.text, &request.base, &bus__empty__descriptor, NULL, deadline, err);
}

int snapshot_ask_deletion(struct bus *bus, const Bus__Snapshot *snapshot, const char *standin, struct deadline deadline,
                          struct error *err)
{
    /* A host cannot ask another, so the registry does all of this for it. */
    if (bus_is_confined(bus))
        return ask(bus, snapshot, standin, deadline, err);
    if (!snapshot->bundle[0] || strcmp(standin, snapshot->host) == 0)
        return ask(bus, snapshot, snapshot->host, deadline, err);
    int r = ask(bus, snapshot, snapshot->host, deadline_in((uint64_t)deadline_left_ms(deadline) / 2), err);
    bool is_silent = r < 0 && (err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_TIMEOUT);
    return is_silent ? ask(bus, snapshot, standin, deadline, err) : r;
}
