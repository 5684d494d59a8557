#include "services/vmm-worker/move/upload.h"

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

struct upload {
    char holder[ID_SIZE]; /* Of its volumes and their bases. */
    char name[BLOB_NAME_SIZE];
    uint64_t taken_at_ms;
    uint64_t operation_count;
    struct facts facts; /* As another host is to find them. */
    struct uploaded_volumes basis;
    char compatibility[COMPATIBILITY_SIZE];
    bool has_volumes;
    bool had_vm;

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

static void drop(struct sandbox *sandbox)
{
    CLEANUP(freep) struct upload *upload = TAKE(sandbox->custody.upload);
    struct worker *worker = sandbox->worker;
    struct error err = { 0 };
    machines_release_volumes(worker->machines, upload->holder, NULL, 0);
    if (db_abandon_bundle(worker->db, upload->name, &err) < 0)
        log_warn("%s: cannot note an upload that is over: %s", sandbox->id.text, err.message);
    sweep_kick(worker->sweep);
}

int upload_take_copy(struct sandbox *sandbox, struct volume_name disk, struct volume_name image, struct error *err)
{
    struct upload *upload = sandbox->custody.upload;
    struct facts *facts = &upload->facts;
    facts_drop_memory(facts);
    facts->place.disk = facts->uploaded.disk = disk;
    facts->place.image = facts->uploaded.image = image;
    facts->is_saved = image.text[0];
    facts->is_uploaded = true;
    upload->has_volumes = true;
    const struct volume_name held[] = { disk, image, facts->place.kernel, upload->basis.disk, upload->basis.image };
    return machines_hold_volumes(sandbox->worker->machines, upload->holder, held, ARRAY_SIZE(held), err);
}

static const struct step *const *steps_of(const struct facts *facts, bool holds_still)
{
    if (!facts->has_vm)
        return facts->is_saved ? lifecycle_upload_suspended : lifecycle_upload_disk;
    if (facts->is_paused)
        return lifecycle_upload_paused;
    return holds_still ? lifecycle_upload_leaving : lifecycle_upload_running;
}

int upload_begin(struct sandbox *sandbox, bool holds_still, struct error *err)
{
    const struct facts *facts = &sandbox->facts;
    struct upload *upload = sandbox->custody.upload = malloc(sizeof(*upload));
    if (!upload)
        return error_no_memory(err);
    *upload = (struct upload){
        .taken_at_ms = clock_unix_ms(),
        .operation_count = sandbox->custody.operation_count,
        .facts = *facts,
        .basis = facts->uploaded,
        .had_vm = facts->has_vm,
    };
    id_generate("upload_", upload->holder);
    text_format(upload->name, sizeof(upload->name), "sandboxes/%s/%s", sandbox->id.text, upload->holder);
    {
        LOCK_SCOPE(&sandbox->record_lock);
        text_copy(upload->compatibility, sizeof(upload->compatibility), sandbox->record->compatibility);
    }

    int r = db_begin_bundle(sandbox->worker->db, upload->name, sandbox->id.text, err);
    if (r >= 0 && !facts->is_uploaded)
        r = job_run_steps(sandbox, steps_of(facts, holds_still), err);
    if (r < 0)
        drop(sandbox);
    return r;
}

static int write_note(struct sandbox *sandbox, struct upload *upload, struct buffer *out, struct error *err)
{
    struct worker *worker = sandbox->worker;
    CLEANUP(message_freep) Bus__Dossier *rows = NULL;
    audit_drain(worker->audit);
    int r = db_export_dossier(worker->db, sandbox->id.text, upload->is_release, &rows, err);
    if (r < 0)
        return r;
    upload->network_revision = rows->network->network->revision;

    char public_key[AUDIT_PUBLIC_KEY_SIZE];
    audit_get_public_key(worker->audit, public_key);
    Bus__StoredFacts facts = facts_to_stored(&upload->facts);
    Bus__Dossier dossier = *rows;
    dossier.facts = &facts;
    dossier.audit_public_key = public_key;
    return note_write(&dossier, out, err);
}

static int put(struct sandbox *sandbox, struct upload *upload, struct error *err)
{
    struct worker *worker = sandbox->worker;
    CLEANUP(data_key_clear) struct data_key key = { 0 };
    CLEANUP(buffer_clear) struct buffer note = { 0 };
    int r = sandbox_fetch_key(sandbox, &key, err);
    if (r >= 0)
        r = write_note(sandbox, upload, &note, err);
    if (r < 0)
        return r;
    /* Volumes that went before the tenant brought a key are not sealed, and their rows must be as they are. */
    upload->is_sealed = upload->has_volumes ? key.is_set : upload_is_sealed(sandbox);

    struct blob_put order = {
        upload->name, upload->is_sealed ? &key : NULL, { note.data, note.size }, machines_storage(worker->machines)
    };
    const struct machine_place *place = &upload->facts.place;
    if (upload->has_volumes) {
        order.volumes[0] = (struct blob_volume){ place->disk, upload->basis.disk };
        order.volumes[1] = (struct blob_volume){ place->image, upload->basis.image };
        /* A disk alone boots on the kernel of its host. */
        if (place->image.text[0])
            order.volumes[2] = (struct blob_volume){ place->kernel };
    }
    struct blob_tally tally = { 0 };
    r = blob_put(worker->blobs, &order, transfer_deadline(worker), &tally, err);
    if (r >= 0)
        log_debug("%s: uploaded %" PRIu64 " bytes for %" PRIu64 " that changed, in %" PRIu64 " ms", sandbox->id.text,
                  tally.sent_bytes, tally.changed_bytes, clock_unix_ms() - upload->taken_at_ms);
    return r;
}

void upload_put(struct sandbox *sandbox, bool is_release)
{
    struct upload *upload = sandbox->custody.upload;
    upload->is_release = is_release;
    upload->result = put(sandbox, upload, &upload->failure);

    LOCK_SCOPE(&sandbox->lock);
    upload->is_done = true;
    pthread_cond_broadcast(&sandbox->custody.uploaded);
    runner_kick_locked(sandbox);
}

bool upload_is_done(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->lock);
    return sandbox->custody.upload && sandbox->custody.upload->is_done;
}

bool upload_is_sealed(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->record_lock);
    return sandbox->record->upload && sandbox->record->upload->is_sealed;
}

static int commit(struct sandbox *sandbox, const struct upload *upload, const struct facts *facts, struct error *err)
{
    CLEANUP(message_freep) Bus__StoredNetwork *network = NULL;
    CLEANUP(packed_clear) ProtobufCBinaryData newer = { 0 };
    int r = db_get_network(sandbox->worker->db, sandbox->id.text, &network, err);
    if (r < 0)
        return r;
    if (network->network->revision != upload->network_revision && message_pack(&network->network->base, &newer) < 0)
        return error_no_memory(err);

    LOCK_SCOPE(&sandbox->record_lock);
    Bus__Sandbox record = *sandbox->record;
    Bus__Upload stored = BUS__UPLOAD__INIT;
    stored.taken_at_ms = upload->taken_at_ms;
    stored.compatibility = upload->compatibility;
    stored.is_released = upload->is_release;
    stored.is_sealed = upload->is_sealed;
    stored.volumes = upload->has_volumes ? upload->name : record.upload->volumes;
    stored.rows = upload->name;
    stored.newer_network = newer;
    record.upload = &stored;
    return sandbox_commit(sandbox, &(struct db_change){ .record = &record, .facts = facts, .changes_upload = true }, err);
}

static int record(struct sandbox *sandbox, const struct upload *upload, struct error *err)
{
    struct worker *worker = sandbox->worker;
    struct facts facts = sandbox->facts;
    bool is_newest = upload->operation_count == sandbox->custody.operation_count;
    facts.uploaded = upload->facts.uploaded;
    facts.is_uploaded = is_newest && !upload->had_vm;
    facts.is_frozen = upload->is_release;

    struct volume_name volumes[FACTS_VOLUMES];
    facts_list_volumes(&facts, volumes);
    int r = machines_hold_volumes(worker->machines, sandbox->id.text, volumes, FACTS_VOLUMES, err);
    if (r >= 0)
        r = commit(sandbox, upload, &facts, err);
    if (r < 0)
        return r;
    sandbox->facts = facts;
    sandbox->custody.has_paused_upload = is_newest && upload->facts.is_saved && facts.is_paused;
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
    while (!sandbox->custody.upload->is_done)
        pthread_cond_wait(&sandbox->custody.uploaded, &sandbox->lock);
}

int upload_settle(struct sandbox *sandbox, struct error *err)
{
    const struct upload *upload = sandbox->custody.upload;
    if (!upload)
        return 0;
    await_put(sandbox);
    int r = upload->result;
    bool is_wanted = sandbox_state(sandbox) != BUS__SANDBOX__STATE__DELETED && (upload->is_release || !sandbox->is_away);
    if (r < 0)
        *err = upload->failure;
    else if (is_wanted)
        r = record(sandbox, upload, err);
    drop(sandbox);
    return r;
}

int upload_now(struct sandbox *sandbox, struct error *err)
{
    upload_settle(sandbox, &(struct error){ 0 });
    int r = upload_begin(sandbox, false, err);
    if (r < 0)
        return r;
    upload_put(sandbox, false);
    return upload_settle(sandbox, err);
}

int upload_commit_network(struct sandbox *sandbox, const Bus__StoredNetwork *network, struct error *err)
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
