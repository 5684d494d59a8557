#include "services/vmm-worker/snapshot/archive.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/recipe.h"
#include "lib/text.h"
#include "services/vmm-worker/db/bundles.h"
#include "services/vmm-worker/machine/machine.h"
#include "services/vmm-worker/move/shipment.h"
#include "services/vmm-worker/move/sweep.h"
#include "services/vmm-worker/snapshot/store.h"

#include <string.h>

static int fetch_key(struct worker *worker, const Bus__Snapshot *record, struct data_key *out, struct error *err)
{
    return data_key_fetch(worker->bus, record->tenant, deadline_in(worker->settings->step_timeout_ms / 4), out, err);
}

static void make_stub(Bus__StoredSnapshot *stored)
{
    message_free(TAKE(stored->environment));
    if (stored->ca_key.len > 0)
        explicit_bzero(stored->ca_key.data, stored->ca_key.len);
    free(stored->ca_key.data);
    stored->ca_key = (ProtobufCBinaryData){ 0 };
}

static int send_bundle(struct worker *worker, const Bus__StoredSnapshot *stored, const Bus__StoredSnapshot *last,
                       const struct data_key *key, struct error *err)
{
    CLEANUP(packed_clear) ProtobufCBinaryData note = { 0 };
    if (message_pack(&stored->base, &note) < 0)
        return error_no_memory(err);
    struct snapshot_volumes volumes = snapshot_volumes_of(stored);
    struct snapshot_volumes before = last ? snapshot_volumes_of(last) : (struct snapshot_volumes){ 0 };
    struct blob_put put = {
        .name = stored->record->bundle,
        .key = key,
        .is_template = stored->record->is_template,
        .note = { note.data, note.len },
        .storage = machines_storage(worker->machines),
        .volumes = { { volumes.disk, before.disk }, { volumes.image, before.image }, { volumes.kernel } },
    };
    return blob_put(worker->blobs, &put, transfer_deadline(worker), NULL, err);
}

int archive_put(struct worker *worker, Bus__StoredSnapshot *stored, const Bus__StoredSnapshot *last, struct error *err)
{
    Bus__Snapshot *record = stored->record;
    CLEANUP(data_key_clear) struct data_key key = { 0 };
    int r = record->is_template ? 0 : fetch_key(worker, record, &key, err);
    if (r < 0 || (!key.is_set && !blob_store_is_shared(worker->blobs)))
        return r;

    /* The disk's name is new at each attempt, so the drop of a failed one cannot hit the next. */
    char name[BLOB_NAME_SIZE];
    text_format(name, sizeof(name), SNAPSHOT_BUNDLES "/%s/%s.%s", record->sandbox_id, record->id, stored->disk);
    record->is_sealed = key.is_set;
    if (string_set(&record->bundle, name) < 0)
        return error_no_memory(err);
    r = db_begin_bundle(worker->db, name, record->id, err);
    if (r == 0)
        r = send_bundle(worker, stored, last, &key, err);
    if (r < 0) {
        db_abandon_bundle(worker->db, name, &(struct error){ 0 });
        sweep_kick(worker->sweep);
        return error_wrap(err, r, "cannot store the snapshot");
    }
    if (key.is_set)
        make_stub(stored);
    return 0;
}

bool snapshot_is_stub(const Bus__StoredSnapshot *stored)
{
    return stored->record->bundle[0] && !stored->environment;
}

static int open_bundle(struct worker *worker, const Bus__Snapshot *record, struct bundle **out, struct error *err)
{
    CLEANUP(data_key_clear) struct data_key key = { 0 };
    int r = record->is_sealed ? fetch_key(worker, record, &key, err) : 0;
    if (r == 0)
        r = bundle_open(worker->blobs, record->bundle, &key, transfer_deadline(worker), out, err);
    if (r < 0 && err->kind == ERROR_NOT_FOUND)
        err->kind = ERROR_PRECONDITION;
    return r < 0 ? error_wrap(err, -EIO, "cannot open the snapshot %s", record->id) : 0;
}

static bool is_volume_or_none(const char *name)
{
    return !name[0] || (strlen(name) < ID_SIZE && name_is_valid(name));
}

static bool is_whole(const Bus__StoredSnapshot *stored, const Bus__Snapshot *record)
{
    const Bus__Snapshot *own = stored->record;
    return own && own->format == RECORD_FORMAT && own->resources && stored->environment && stored->disk[0] &&
           strcmp(own->id, record->id) == 0 && strcmp(own->tenant, record->tenant) == 0 &&
           is_volume_or_none(stored->disk) && is_volume_or_none(stored->image) && is_volume_or_none(stored->kernel);
}

int archive_read(struct worker *worker, const Bus__Snapshot *record, Bus__StoredSnapshot **out, struct error *err)
{
    CLEANUP(bundle_freep) struct bundle *bundle = NULL;
    int r = open_bundle(worker, record, &bundle, err);
    if (r < 0)
        return r;
    struct span note = bundle_note(bundle);
    CLEANUP(message_freep) Bus__StoredSnapshot *stored = bus__stored_snapshot__unpack(NULL, note.size, note.data);
    if (!stored || !is_whole(stored, record))
        return error_refuse(err, ERROR_PRECONDITION,
                            "%s in the blob store is malformed, or of another release's format", record->bundle);
    *out = TAKE(stored);
    return 0;
}

int archive_fetch(struct worker *worker, const Bus__StoredSnapshot *stored, struct error *err)
{
    struct storage *storage = machines_storage(worker->machines);
    struct snapshot_volumes volumes = snapshot_volumes_of(stored);
    bool has_memory =
        !volumes.image.text[0] || (volume_exists(storage, volumes.image) && volume_exists(storage, volumes.kernel));
    if (!stored->record->bundle[0] || (has_memory && volume_exists(storage, volumes.disk)))
        return 0;
    CLEANUP(bundle_freep) struct bundle *bundle = NULL;
    int r = open_bundle(worker, stored->record, &bundle, err);
    if (r < 0)
        return r;
    r = bundle_fetch(bundle, storage, transfer_deadline(worker), err);
    return r < 0 ? error_wrap(err, r == -ENOENT ? -EIO : r, "cannot fetch the snapshot %s", stored->record->id) : 0;
}

static const char *basis_holder(const char *sandbox_id, char out[ID_SIZE])
{
    text_format(out, ID_SIZE, "b_%s", sandbox_id);
    return out;
}

int archive_keep_basis(struct worker *worker, const Bus__StoredSnapshot *stored, struct error *err)
{
    char holder[ID_SIZE];
    struct volume_name disk = snapshot_volumes_of(stored).disk;
    machines_release_volumes(worker->machines, basis_holder(stored->record->sandbox_id, holder), NULL, 0);
    return machines_hold_volumes(worker->machines, holder, &disk, 1, err);
}

void archive_release_basis(struct worker *worker, const char *sandbox_id)
{
    char holder[ID_SIZE];
    machines_release_volumes(worker->machines, basis_holder(sandbox_id, holder), NULL, 0);
}
