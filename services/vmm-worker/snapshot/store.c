#include "services/vmm-worker/snapshot/store.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/vmm-worker/blob/blob.h"
#include "services/vmm-worker/db/snapshots.h"
#include "services/vmm-worker/machine/machine.h"
#include "services/vmm-worker/move/sweep.h"
#include "services/vmm-worker/publish/outbox.h"
#include "services/vmm-worker/snapshot/archive.h"
#include "services/vmm-worker/snapshot/visitors.h"
#include "services/vmm-worker/storage/file.h"
#include "services/vmm-worker/tenancy/bookkeeper.h"

#include <string.h>

#define QUOTE_SIZE 300

struct snapshot_volumes snapshot_volumes_of(const Bus__StoredSnapshot *stored)
{
    struct snapshot_volumes volumes = { 0 };
    text_copy(volumes.disk.text, ID_SIZE, stored->disk);
    text_copy(volumes.image.text, ID_SIZE, stored->image);
    text_copy(volumes.kernel.text, ID_SIZE, stored->kernel);
    return volumes;
}

int snapshot_hold(struct machines *machines, const char *holder, const Bus__StoredSnapshot *stored, struct error *err)
{
    struct snapshot_volumes volumes = snapshot_volumes_of(stored);
    const struct volume_name all[] = { volumes.disk, volumes.image, volumes.kernel };
    return snapshot_is_stub(stored) ? 0 : machines_hold_volumes(machines, holder, all, ARRAY_SIZE(all), err);
}

static int check_volumes(struct machines *machines, struct snapshot_volumes volumes, struct error *err)
{
    char path[PATH_MAX];
    int r = file_check_seal(volume_path(machines_storage(machines), volumes.disk, VOLUME_DISK_FILE, path), err);
    return r == 0 && volumes.image.text[0] ? machines_check_image(machines, volumes.image, err) : r;
}

static void note_damage(struct worker *worker, const Bus__StoredSnapshot *stored, const char *damage)
{
    if (strcmp(stored->record->failure_reason, damage) == 0)
        return;
    Bus__Snapshot record = *stored->record;
    Bus__StoredSnapshot marked = *stored;
    record.failure_reason = damage;
    marked.record = &record;
    struct error err = { 0 };
    if (db_update_snapshot(worker->db, &marked, &err) < 0)
        log_warn("%s: cannot record its state: %s", record.id, err.message);
    outbox_kick(worker->outbox);
}

static int refuse_unknown(const char *reference, struct error *err)
{
    char quote[QUOTE_SIZE];
    return error_refuse(err, ERROR_NOT_FOUND, "no snapshot has the ID, name or label \"%s\"",
                        text_escape(reference, strlen(reference), quote, sizeof(quote)));
}

/* One that another host has the row of, as a stub. */
static int find_published(struct worker *worker, const char *tenant, const char *reference, Bus__StoredSnapshot **out,
                          struct error *err)
{
    struct snapshot_id id;
    if (!blob_store_is_shared(worker->blobs) || snapshot_id_parse(reference, &id) < 0)
        return -ENOENT;
    CLEANUP(message_freep) Bus__Snapshot *record = NULL;
    int r = bucket_get(worker->bus, BUCKET_SNAPSHOTS, id.text, &bus__snapshot__descriptor, &record, NULL, err);
    if (r < 0 || !record->bundle[0] || strcmp(record->tenant, tenant) != 0)
        return r < 0 ? r : -ENOENT;
    Bus__StoredSnapshot stub = BUS__STORED_SNAPSHOT__INIT;
    stub.record = record;
    return (*out = message_copy(&stub.base)) ? 0 : error_no_memory(err);
}

static int find(struct worker *worker, const char *tenant, const char *sandbox_id, const char *reference,
                Bus__StoredSnapshot **out, bool *is_own, struct error *err)
{
    CLEANUP(message_freep) Bus__StoredSnapshot *found = NULL;
    int r = db_find_snapshot(worker->db, tenant, sandbox_id, reference, &found, err);
    if (r == -ENOENT)
        r = find_published(worker, tenant, reference, &found, err);
    if (r < 0)
        return r == -ENOENT ? refuse_unknown(reference, err) : r;
    *is_own = !snapshot_is_stub(found);
    if (*is_own) {
        *out = TAKE(found);
        return 0;
    }
    *out = visitors_find(found->record->id);
    return *out ? 0 : archive_read(worker, found->record, out, err);
}

int snapshot_find(struct worker *worker, const char *tenant, const char *reference, Bus__StoredSnapshot **out,
                  struct error *err)
{
    return find(worker, tenant, "", reference, out, &(bool){ false }, err);
}

int snapshot_open(struct worker *worker, const char *holder, const char *tenant, const char *sandbox_id,
                  const char *reference, Bus__StoredSnapshot **out, struct error *err)
{
    CLEANUP(message_freep) Bus__StoredSnapshot *stored = NULL;
    CLEANUP(message_freep) Bus__StoredSnapshot *row = NULL;
    bool is_own = false;
    int r = find(worker, tenant, sandbox_id, reference, &stored, &is_own, err);
    if (r >= 0)
        r = snapshot_hold(worker->machines, holder, stored, err);
    /* If it is still there, the hold came before any sweep. */
    if (r >= 0 && is_own && (r = db_find_snapshot(worker->db, tenant, "", stored->record->id, &row, err)) == -ENOENT)
        return refuse_unknown(reference, err);
    if (r >= 0)
        r = archive_fetch(worker, stored, err);
    if (r < 0)
        return r;

    r = check_volumes(worker->machines, snapshot_volumes_of(stored), err);
    if (row && (r == 0 || err->kind == ERROR_PRECONDITION))
        note_damage(worker, row, r == 0 ? "" : err->message);
    if (r < 0)
        return error_wrap(err, r, "the snapshot %s is damaged", stored->record->id);
    if (!is_own && stored->record->is_template)
        visitors_add(worker, stored);
    *out = TAKE(stored);
    return 0;
}

/* A deletion is durable before its volumes go. */
void snapshots_sweep(struct worker *worker)
{
    struct error err = { 0 };
    struct snapshot_id id;
    int r;
    while ((r = db_find_deleted_snapshot(worker->db, &id, &err)) > 0 && (r = db_sync(worker->db, &err)) == 0) {
        machines_release_volumes(worker->machines, id.text, NULL, 0);
        r = db_forget_snapshot(worker->db, id.text, &err);
        if (r < 0)
            break;
        sweep_kick(worker->sweep);
        bookkeeper_kick(worker->bookkeeper);
    }
    if (r < 0)
        log_warn("cannot sweep the deleted snapshots: %s", err.message);
}
