#include "services/vmm-worker/snapshot/store.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/vmm-worker/db/snapshots.h"
#include "services/vmm-worker/machine/machine.h"
#include "services/vmm-worker/publish/outbox.h"
#include "services/vmm-worker/storage/file.h"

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
    return machines_hold_volumes(machines, holder, all, ARRAY_SIZE(all), err);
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

int snapshot_open(struct worker *worker, const char *holder, const char *tenant, const char *sandbox_id,
                  const char *reference, Bus__StoredSnapshot **out, struct error *err)
{
    CLEANUP(message_freep) Bus__StoredSnapshot *found = NULL;
    CLEANUP(message_freep) Bus__StoredSnapshot *stored = NULL;
    int r = db_find_snapshot(worker->db, tenant, sandbox_id, reference, &found, err);
    if (r >= 0)
        r = snapshot_hold(worker->machines, holder, found, err);
    /* If it is still there, the hold came before any sweep. */
    if (r >= 0)
        r = db_find_snapshot(worker->db, tenant, "", found->record->id, &stored, err);
    if (r < 0)
        return r == -ENOENT ? refuse_unknown(reference, err) : r;

    r = check_volumes(worker->machines, snapshot_volumes_of(stored), err);
    if (r == 0 || err->kind == ERROR_PRECONDITION)
        note_damage(worker, stored, r == 0 ? "" : err->message);
    if (r < 0)
        return error_wrap(err, r, "the snapshot %s is damaged", stored->record->id);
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
    }
    if (r < 0)
        log_warn("cannot sweep the deleted snapshots: %s", err.message);
}
