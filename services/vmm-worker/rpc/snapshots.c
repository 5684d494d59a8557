/* What is done to a snapshot without its sandbox, which may be gone. */
#include "services/vmm-worker/db/snapshots.h"
#include "services/vmm-worker/publish/outbox.h"
#include "services/vmm-worker/rpc/rpc.h"
#include "services/vmm-worker/snapshot/custody.h"
#include "services/vmm-worker/snapshot/store.h"

int rpc_snapshot_delete(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct worker *worker = context;
    const Bus__SnapshotRequest *request = message;
    struct snapshot_id id;
    if (snapshot_id_parse(request->snapshot_id, &id) < 0)
        return error_refuse(err, ERROR_INVALID, "malformed snapshot ID");

    int r = snapshot_adopt_to_delete(worker, request->tenant, id.text, err);
    if (r >= 0)
        r = db_delete_snapshot(worker->db, request->tenant, id.text, err);
    if (r < 0) {
        outbox_kick(worker->outbox);
        return r;
    }
    /* A worker that is starting sweeps when it has. */
    if (worker->is_started)
        snapshots_sweep(worker);
    return outbox_reply(worker->outbox, caller, &((Bus__Empty)BUS__EMPTY__INIT).base, err);
}
