/* Snapshots as a whole: their records together with their volumes. It may be used from any thread, once the worker
 * has started. */
#pragma once

#include "proto/worker_store.pb-c.h"
#include "services/vmm-worker/storage/storage.h"
#include "services/vmm-worker/worker.h"

struct snapshot_volumes {
    struct volume_name disk, image, kernel;
};

struct snapshot_volumes snapshot_volumes_of(const Bus__StoredSnapshot *stored);

/* A stub (archive.h) holds nothing. */
int snapshot_hold(struct machines *machines, const char *holder, const Bus__StoredSnapshot *stored, struct error *err);

/* By its ID, here or in the blob store. It leaves the volumes alone, and works before the worker has started. */
int snapshot_find(struct worker *worker, const char *tenant, const char *reference, Bus__StoredSnapshot **out,
                  struct error *err);

/* Finds one as that or db_find_snapshot() does, and gives `holder` its volumes, fetched if need be, so that a deletion
 * no longer matters. One that is damaged is marked so, and refused with ERROR_PRECONDITION. The holder lets go also
 * after a failure. */
int snapshot_open(struct worker *worker, const char *holder, const char *tenant, const char *sandbox_id,
                  const char *reference, Bus__StoredSnapshot **out, struct error *err);

/* Lets go of the volumes of those that have been deleted. What fails is logged, and left for the next call. */
void snapshots_sweep(struct worker *worker);
