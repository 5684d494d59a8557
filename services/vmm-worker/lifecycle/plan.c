#include "services/vmm-worker/lifecycle/plan.h"

#include "services/vmm-worker/db/history.h"
#include "services/vmm-worker/snapshot/store.h"

#include <string.h>

#define LABEL_MAX_BYTES 256
#define CHECKPOINT_TIER "checkpoint"
#define CHECKPOINTS_KEPT 10

static int read_request(struct job *job, const ProtobufCMessageDescriptor *type, struct error *err)
{
    return db_get_request(job->sandbox->worker->db, job->operation_id, type, &job->request, err);
}

static int open_source(struct job *job, const char *reference, enum variant *out, struct error *err)
{
    struct sandbox *sandbox = job->sandbox;
    const char *id = sandbox->id.text;
    int r = snapshot_open(sandbox->worker, id, sandbox->tenant.text, id, reference, &job->source, err);
    if (r >= 0)
        *out = job->source->record->type == BUS__SNAPSHOT__TYPE__FULL ? VARIANT_FULL : VARIANT_DISK;
    return r;
}

static int plan_create(struct job *job, enum variant *out, struct error *err)
{
    int r = read_request(job, &bus__create_request__descriptor, err);
    const Bus__CreateRequest *request = job->request;
    return r < 0 || !request->snapshot_id[0] ? r : open_source(job, request->snapshot_id, out, err);
}

static int plan_snapshot(struct job *job, enum variant *out, struct error *err)
{
    int r = read_request(job, &bus__take_snapshot__descriptor, err);
    if (r < 0)
        return r;
    const Bus__TakeSnapshot *request = job->request;
    job->order = (struct snapshot_order){
        .is_full = request->type == BUS__SNAPSHOT__TYPE__FULL,
        .label = request->label,
        .template_name = request->template_name,
        .template_digest = request->template_digest,
    };
    if (snapshot_id_parse(request->snapshot_id, &job->order.id) < 0)
        return error_refuse(err, ERROR_INVALID, "malformed snapshot ID");
    if (strlen(request->label) > LABEL_MAX_BYTES)
        return error_refuse(err, ERROR_INVALID, "a label has at most %d bytes", LABEL_MAX_BYTES);
    *out = job->order.is_full ? VARIANT_FULL : VARIANT_DISK;
    return 0;
}

static int plan_rollback(struct job *job, enum variant *out, struct error *err)
{
    int r = read_request(job, &bus__rollback__descriptor, err);
    const Bus__Rollback *request = job->request;
    if (r >= 0)
        r = open_source(job, request->snapshot, out, err);
    if (r < 0)
        return r;
    if (strcmp(job->source->record->sandbox_id, job->sandbox->id.text) != 0)
        return error_refuse(err, ERROR_NOT_FOUND, "the snapshot %s is of another sandbox: create a new one from it",
                            job->source->record->id);
    if (!request->restarts)
        *out = VARIANT_PLAIN;
    return 0;
}

int plan_job(struct job *job, Bus__Operation__Action action, enum variant *out, struct error *err)
{
    *out = VARIANT_PLAIN;
    switch (action) {
    case BUS__OPERATION__ACTION__CREATE:
        return plan_create(job, out, err);
    case BUS__OPERATION__ACTION__SNAPSHOT:
        return plan_snapshot(job, out, err);
    case BUS__OPERATION__ACTION__ROLLBACK:
        return plan_rollback(job, out, err);
    case BUS__OPERATION__ACTION__FORK:
        return read_request(job, &bus__fork__descriptor, err);
    case BUS__OPERATION__ACTION__CHECKPOINT:
        job->order = (struct snapshot_order){ snapshot_id_new(), true, NULL, CHECKPOINT_TIER, CHECKPOINTS_KEPT };
        return 0;
    default:
        return 0;
    }
}
