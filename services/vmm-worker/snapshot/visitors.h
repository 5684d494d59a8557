/* The templates that other hosts built and this one has used lately. It keeps their volumes, so that a create from one
 * needs no download, and all its VMs share their memory. A restart forgets them. */
#pragma once

#include "proto/worker_store.pb-c.h"
#include "services/vmm-worker/worker.h"

/* A copy for message_free(), or NULL. */
Bus__StoredSnapshot *visitors_find(const char *snapshot_id);

/* Its volumes are here, and the caller holds them. Those that were deleted, or not used for longest, make room. */
void visitors_add(struct worker *worker, const Bus__StoredSnapshot *stored);
