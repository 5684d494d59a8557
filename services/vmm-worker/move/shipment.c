#include "services/vmm-worker/move/shipment.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/vmm-worker/audit/audit.h"
#include "services/vmm-worker/db/bundles.h"
#include "services/vmm-worker/db/dossier.h"
#include "services/vmm-worker/lifecycle/job.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/lifecycle/table.h"
#include "services/vmm-worker/move/note.h"
#include "services/vmm-worker/move/sweep.h"
#include "services/vmm-worker/publish/outbox.h"

#include <inttypes.h>
#include <string.h>

struct shipment {
    char holder[ID_SIZE]; /* Of its volumes and their bases. */
    char name[BLOB_NAME_SIZE];
    uint64_t taken_at_ms;
    uint64_t operation_count;
    struct facts facts; /* As another host is to find them. */
    struct uploaded_volumes basis;
    char compatibility[COMPATIBILITY_SIZE];
    bool has_volumes;
    bool had_vm;
    bool is_repair;

    /* From the put. */
    bool is_release;
    bool is_sealed;
    uint64_t network_revision;
    int result;
    struct error failure;
    bool is_done; /* Under the sandbox's lock. */
};

struct deadline transfer_deadline(const struct worker *worker)
{
    return deadline_in(worker->settings->transfer_timeout_ms);
}

int transfer_refuse(struct error *err)
{
    if (err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_TIMEOUT)
        err->kind = ERROR_PRECONDITION;
    return error_kind_code(err->kind);
}

static void drop(struct sandbox *sandbox)
{
    CLEANUP(freep) struct shipment *shipment = TAKE(sandbox->custody.shipment);
    struct worker *worker = sandbox->worker;
    struct error err = { 0 };
    machines_release_volumes(worker->machines, shipment->holder, NULL, 0);
    if (db_abandon_bundle(worker->db, shipment->name, &err) < 0)
        log_warn("%s: cannot note an upload that is over: %s", sandbox->id.text, err.message);
    sweep_kick(worker->sweep);
}

static int take_copy(struct sandbox *sandbox, struct volume_name disk, struct volume_name image, struct error *err)
{
    struct shipment *shipment = sandbox->custody.shipment;
    struct facts *facts = &shipment->facts;
    facts_drop_memory(facts);
    facts->place.disk = facts->uploaded.disk = disk;
    facts->place.image = facts->uploaded.image = image;
    facts->is_saved = image.text[0];
    facts->is_uploaded = true;
    shipment->has_volumes = true;
    const struct volume_name held[] = { disk, image, facts->place.kernel, shipment->basis.disk, shipment->basis.image };
    return machines_hold_volumes(sandbox->worker->machines, shipment->holder, held, ARRAY_SIZE(held), err);
}

static int run_take_copy(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    return take_copy(job->sandbox, job->copy.disk, job->copy.image.name, err);
}
const struct step step_upload_copy = { "upload_copy", run_take_copy };

static int copy(struct sandbox *sandbox, bool holds_still, struct error *err)
{
    const struct facts *facts = &sandbox->facts;
    if (facts->has_vm)
        return job_run_steps(sandbox,
                             facts->is_paused ? lifecycle_upload_paused
                             : holds_still    ? lifecycle_upload_leaving
                                              : lifecycle_upload_running,
                             err);

    struct machines *machines = sandbox->worker->machines;
    struct volume_name disk;
    int r = facts->is_saved ? machines_check_image(machines, facts->place.image, err) : 0;
    if (r < 0)
        return error_wrap(err, r, "the sandbox's saved memory is damaged");
    r = machines_clone_disk(machines, sandbox->custody.shipment->holder, facts->place.disk, &disk, err);
    return r < 0 ? r : take_copy(sandbox, disk, facts->place.image, err);
}

int shipment_begin(struct sandbox *sandbox, bool holds_still, struct error *err)
{
    const struct facts *facts = &sandbox->facts;
    struct shipment *shipment = sandbox->custody.shipment = malloc(sizeof(*shipment));
    if (!shipment)
        return error_no_memory(err);
    *shipment = (struct shipment){
        .taken_at_ms = clock_unix_ms(),
        .operation_count = sandbox->custody.operation_count,
        .facts = *facts,
        .basis = facts->uploaded,
        .had_vm = facts->has_vm,
        .is_repair = sandbox->custody.doubts_store,
    };
    id_generate("upload_", shipment->holder);
    text_format(shipment->name, sizeof(shipment->name), "sandboxes/%s/%s", sandbox->id.text, shipment->holder);
    {
        LOCK_SCOPE(&sandbox->record_lock);
        /* A record from an earlier release does not say. */
        const char *recorded = sandbox->record->compatibility;
        if (facts->has_vm || facts->is_saved)
            text_copy(shipment->compatibility, sizeof(shipment->compatibility),
                      recorded[0] ? recorded : sandbox->worker->compatibility);
    }

    int r = db_begin_bundle(sandbox->worker->db, shipment->name, sandbox->id.text, err);
    if (r >= 0 && !facts->is_uploaded)
        r = copy(sandbox, holds_still, err);
    if (r < 0)
        drop(sandbox);
    return r;
}

static int write_note(struct sandbox *sandbox, struct shipment *shipment, struct buffer *out, struct error *err)
{
    struct worker *worker = sandbox->worker;
    CLEANUP(message_freep) Bus__Dossier *rows = NULL;
    audit_drain(worker->audit);
    int r = db_export_dossier(worker->db, sandbox->id.text, shipment->is_release, &rows, err);
    if (r < 0)
        return r;
    shipment->network_revision = rows->network->network->revision;

    Bus__StoredFacts facts = facts_to_stored(&shipment->facts);
    Bus__Dossier dossier = *rows;
    dossier.facts = &facts;
    dossier.audit_public_key = audit_get_public_key(worker->audit);
    return note_write(&dossier, out, err);
}

static int put(struct sandbox *sandbox, struct shipment *shipment, struct error *err)
{
    struct worker *worker = sandbox->worker;
    CLEANUP(data_key_clear) struct data_key key = { 0 };
    CLEANUP(buffer_clear) struct buffer note = { 0 };
    int r = sandbox_fetch_key(sandbox, &key, err);
    if (r >= 0)
        r = write_note(sandbox, shipment, &note, err);
    if (r < 0)
        return r;
    /* Volumes that went before the tenant brought a key are not sealed, and their rows must be as they are. */
    shipment->is_sealed = shipment->has_volumes ? key.is_set : shipment_is_sealed(sandbox);

    struct blob_put order = { .name = shipment->name,
                              .key = shipment->is_sealed ? &key : NULL,
                              .is_repair = shipment->is_repair,
                              .note = { note.data, note.size },
                              .storage = machines_storage(worker->machines) };
    const struct machine_place *place = &shipment->facts.place;
    if (shipment->has_volumes) {
        order.volumes[0] = (struct blob_volume){ place->disk, shipment->basis.disk };
        order.volumes[1] = (struct blob_volume){ place->image, shipment->basis.image };
        /* A disk alone boots on the kernel of its host. */
        if (place->image.text[0])
            order.volumes[2] = (struct blob_volume){ place->kernel };
    }
    struct blob_tally tally = { 0 };
    r = blob_put(worker->blobs, &order, transfer_deadline(worker), &tally, err);
    if (r >= 0)
        log_debug("%s: uploaded %" PRIu64 " bytes for %" PRIu64 " that changed, in %" PRIu64 " ms", sandbox->id.text,
                  tally.sent_bytes, tally.changed_bytes, clock_unix_ms() - shipment->taken_at_ms);
    return r;
}

void shipment_put(struct sandbox *sandbox, bool is_release)
{
    struct shipment *shipment = sandbox->custody.shipment;
    shipment->is_release = is_release;
    shipment->result = put(sandbox, shipment, &shipment->failure);

    LOCK_SCOPE(&sandbox->lock);
    shipment->is_done = true;
    pthread_cond_broadcast(&sandbox->custody.uploaded);
    runner_kick_locked(sandbox);
}

bool shipment_is_done(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->lock);
    return sandbox->custody.shipment && sandbox->custody.shipment->is_done;
}

bool shipment_is_sealed(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->record_lock);
    return sandbox->record->upload && sandbox->record->upload->is_sealed;
}

static int commit(struct sandbox *sandbox, const struct shipment *shipment, const struct facts *facts,
                  struct error *err)
{
    CLEANUP(message_freep) Bus__StoredNetwork *network = NULL;
    CLEANUP(packed_clear) ProtobufCBinaryData newer = { 0 };
    int r = db_get_network(sandbox->worker->db, sandbox->id.text, &network, err);
    if (r < 0)
        return r;
    if (network->network->revision != shipment->network_revision && message_pack(&network->network->base, &newer) < 0)
        return error_no_memory(err);

    LOCK_SCOPE(&sandbox->record_lock);
    Bus__Sandbox record = *sandbox->record;
    Bus__Upload stored = BUS__UPLOAD__INIT;
    stored.taken_at_ms = shipment->taken_at_ms;
    stored.compatibility = shipment->compatibility;
    stored.is_released = shipment->is_release;
    stored.is_sealed = shipment->is_sealed;
    stored.volumes = shipment->has_volumes ? shipment->name : record.upload->volumes;
    stored.rows = shipment->name;
    stored.newer_network = newer;
    record.upload = &stored;
    return sandbox_commit(sandbox, &(struct db_change){ .record = &record, .facts = facts, .changes_upload = true },
                          err);
}

static int record(struct sandbox *sandbox, const struct shipment *shipment, struct error *err)
{
    struct worker *worker = sandbox->worker;
    struct facts facts = sandbox->facts;
    bool is_newest = shipment->operation_count == sandbox->custody.operation_count;
    facts.uploaded = shipment->facts.uploaded;
    facts.is_uploaded = is_newest && !shipment->had_vm;
    facts.is_frozen = shipment->is_release;

    struct volume_name volumes[FACTS_VOLUMES];
    facts_list_volumes(&facts, volumes);
    int r = machines_hold_volumes(worker->machines, sandbox->id.text, volumes, FACTS_VOLUMES, err);
    if (r >= 0)
        r = commit(sandbox, shipment, &facts, err);
    if (r < 0)
        return r;
    sandbox->facts = facts;
    sandbox->custody.doubts_store &= !shipment->is_repair;
    sandbox->custody.has_paused_upload = is_newest && shipment->facts.is_saved && facts.is_paused;
    outbox_kick(worker->outbox);
    /* Otherwise the bases before stay until the next job. */
    if (db_sync(worker->db, &(struct error){ 0 }) >= 0)
        machines_release_volumes(worker->machines, sandbox->id.text, volumes, FACTS_VOLUMES);
    return 0;
}

/* Each call of the put has a deadline. */
static void await_put(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->lock);
    while (!sandbox->custody.shipment->is_done)
        pthread_cond_wait(&sandbox->custody.uploaded, &sandbox->lock);
}

int shipment_settle(struct sandbox *sandbox, struct error *err)
{
    const struct shipment *shipment = sandbox->custody.shipment;
    if (!shipment)
        return 0;
    await_put(sandbox);
    int r = shipment->result;
    bool is_wanted =
        sandbox_state(sandbox) != BUS__SANDBOX__STATE__DELETED && (shipment->is_release || !sandbox->is_away);
    if (r < 0)
        *err = shipment->failure;
    else if (is_wanted)
        r = record(sandbox, shipment, err);
    drop(sandbox);
    return r;
}

int shipment_now(struct sandbox *sandbox, struct error *err)
{
    shipment_settle(sandbox, &(struct error){ 0 });
    int r = shipment_begin(sandbox, false, err);
    if (r < 0)
        return r;
    shipment_put(sandbox, false);
    return shipment_settle(sandbox, err);
}

int shipment_commit_network(struct sandbox *sandbox, const Bus__StoredNetwork *network, struct error *err)
{
    LOCK_SCOPE(&sandbox->record_lock);
    struct db_change change = { .network = network };
    Bus__Sandbox record = *sandbox->record;
    if (!record.upload || !blob_store_is_shared(sandbox->worker->blobs))
        return sandbox_commit(sandbox, &change, err);

    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    if (message_pack(&network->network->base, &packed) < 0)
        return error_no_memory(err);
    Bus__Upload upload = *record.upload;
    upload.newer_network = packed;
    record.upload = &upload;
    change.record = &record;
    return sandbox_commit(sandbox, &change, err);
}
