/* Snapshots in the blob store. One goes there as it is taken if the store is shared, or its tenant has a key. */
#pragma once

#include "proto/worker_store.pb-c.h"
#include "services/vmm-worker/worker.h"

/* A sandbox's are SNAPSHOT_BUNDLES/SANDBOX/SNAPSHOT.ATTEMPT. */
#define SNAPSHOT_BUNDLES "snapshots"

/* Uploads a new snapshot if it should be, and notes that in its record. A sealed one is then left as a stub. `last` is
 * the sandbox's snapshot before, or NULL. Commit it with db_add_snapshot(), or the bundle is dropped at the next start.
 */
int archive_put(struct worker *worker, Bus__StoredSnapshot *stored, const Bus__StoredSnapshot *last, struct error *err);

/* A stub has its record, and perhaps its volumes' names. The rest is in the store, and it holds no volume. */
bool snapshot_is_stub(const Bus__StoredSnapshot *stored);

/* The whole of a stub, for message_free(). */
int archive_read(struct worker *worker, const Bus__Snapshot *record, Bus__StoredSnapshot **out, struct error *err);

/* Makes the volumes that this host lacks. Hold them first. */
int archive_fetch(struct worker *worker, const Bus__StoredSnapshot *stored, struct error *err);

/* A sealed snapshot's disk stays while its sandbox has a VM, so that the next sends only what has changed. */
int archive_keep_basis(struct worker *worker, const Bus__StoredSnapshot *stored, struct error *err);
void archive_release_basis(struct worker *worker, const char *sandbox_id);
