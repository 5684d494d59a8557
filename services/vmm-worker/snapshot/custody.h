/* Any host can use a snapshot that is in the blob store, but one has its row: that one publishes it, counts it, prunes
 * it and finds it by name. The row follows the sandbox. */
#pragma once

#include "proto/records.pb-c.h"
#include "services/vmm-worker/worker.h"

/* For a sandbox that comes to this host. */
int snapshots_adopt(struct worker *worker, const char *tenant, const char *sandbox_id, struct error *err);

/* For one that has left. Its snapshots in the store stay as they are for everyone else. */
int snapshots_disown(struct worker *worker, const char *sandbox_id, struct error *err);

/* Takes one over unannounced, so as to delete it for a host that is silent. Anything else is passed over. */
int snapshot_adopt_to_delete(struct worker *worker, const char *tenant, const char *id, struct error *err);

/* Before a row is published again: forgets it if another host has since taken it over, or deleted it. `published` is
 * what KV has, or NULL. Returns 1 if it did, 0 if not, or a negative errno. */
int snapshot_yield(struct worker *worker, ProtobufCBinaryData row, const Bus__Snapshot *published, struct error *err);
