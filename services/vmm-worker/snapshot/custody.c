#include "services/vmm-worker/snapshot/custody.h"

#include "lib/bucket.h"
#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/vmm-worker/blob/blob.h"
#include "services/vmm-worker/db/snapshots.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/machine/machine.h"
#include "services/vmm-worker/move/shipment.h"
#include "services/vmm-worker/publish/outbox.h"
#include "services/vmm-worker/snapshot/archive.h"
#include "services/vmm-worker/snapshot/rows.h"

#include <string.h>

/* KV says which exist: a bundle may be that of a failed attempt, or be waiting to be dropped. */
static int adopt(struct worker *worker, const char *tenant, const char *id, bool is_announced, struct error *err)
{
    CLEANUP(message_freep) Bus__Snapshot *found = NULL;
    int r = bucket_get(worker->bus, BUCKET_SNAPSHOTS, id, &bus__snapshot__descriptor, &found, NULL, err);
    if (r < 0 || !found->bundle[0] || strcmp(found->tenant, tenant) != 0)
        return r == -ENOENT ? 0 : r;
    Bus__Snapshot record = *found;
    record.host = worker->host_name;
    return db_adopt_snapshot(worker->db, &record, is_announced, err);
}

static int note_id(void *ids, const char *bundle, struct error *err)
{
    char text[BLOB_NAME_SIZE];
    struct snapshot_id id;
    text_copy(text, sizeof(text), basename(bundle));
    *strchrnul(text, '.') = '\0';
    return snapshot_id_parse(text, &id) == 0 && buffer_append(ids, &id, sizeof(id)) < 0 ? error_no_memory(err) : 0;
}

static int by_age(const void *a, const void *b)
{
    return strcmp(((const struct snapshot_id *)a)->text, ((const struct snapshot_id *)b)->text);
}

int snapshots_adopt(struct worker *worker, const char *tenant, const char *sandbox_id, struct error *err)
{
    char directory[BLOB_NAME_SIZE];
    text_format(directory, sizeof(directory), SNAPSHOT_BUNDLES "/%s", sandbox_id);
    CLEANUP(buffer_clear) struct buffer list = { 0 };
    int r = blob_list(worker->blobs, directory, note_id, &list, transfer_deadline(worker), err);
    struct snapshot_id *ids = (struct snapshot_id *)list.data;
    size_t count = list.size / sizeof(*ids);
    if (count > 0)
        qsort(ids, count, sizeof(*ids), by_age);
    for (size_t i = 0; r >= 0 && i < count; i++)
        r = adopt(worker, tenant, ids[i].text, true, err);
    outbox_kick(worker->outbox);
    return r;
}

static int disown(struct worker *worker, const char *id, struct error *err)
{
    int r = db_disown_snapshot(worker->db, id, err);
    if (r >= 0)
        r = db_sync(worker->db, err);
    if (r >= 0 && worker->is_started)
        machines_release_volumes(worker->machines, id, NULL, 0);
    return r;
}

int snapshots_disown(struct worker *worker, const char *sandbox_id, struct error *err)
{
    archive_release_basis(worker, sandbox_id);
    int r;
    for (struct snapshot_id id; (r = db_find_archived_snapshot(worker->db, sandbox_id, &id, err)) > 0;)
        if ((r = disown(worker, id.text, err)) < 0)
            break;
    return r;
}

int snapshot_adopt_to_delete(struct worker *worker, const char *tenant, const char *id, struct error *err)
{
    int r = blob_store_is_shared(worker->blobs) ? db_has_snapshot(worker->db, id, err) : 1;
    return r == 0 ? adopt(worker, tenant, id, false, err) : r;
}

/* KV alone cannot say that one was deleted, since it may have lost the record. */
int snapshot_yield(struct worker *worker, ProtobufCBinaryData row, const Bus__Snapshot *published, struct error *err)
{
    CLEANUP(message_freep) Bus__Snapshot *record = row.data ? bus__snapshot__unpack(NULL, row.len, row.data) : NULL;
    if (!record || !record->bundle[0] || !blob_store_is_shared(worker->blobs))
        return 0;
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = registry_find(worker->registry, record->sandbox_id);
    int stays = published ? sandbox || strcmp(published->host, worker->host_name) == 0
                          : blob_exists(worker->blobs, record->bundle, transfer_deadline(worker), err);
    if (stays != 0)
        return stays < 0 ? stays : 0;
    int r = disown(worker, record->id, err);
    return r < 0 ? r : 1;
}
