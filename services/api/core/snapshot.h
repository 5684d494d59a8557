/* Snapshots: the `snapshots` bucket, mirrored for lists, and the calls that take and delete them. One of another tenant
 * is ERROR_NOT_FOUND. Results are for message_free(). */
#pragma once

#include "services/api/core/operation.h"

#define SNAPSHOT_LABEL_MAX_BYTES 256

int snapshot_mirror_start(struct bus *bus, struct mirror **out, struct error *err);

/* Its label, or the name that the worker gave a scheduled one. Empty if it has neither. */
const char *snapshot_label(const Bus__Snapshot *snapshot);

/* Returns once it is whole. The claim gives its ID. */
int snapshot_take(const struct operation_caller *caller, struct sandbox_id sandbox, Bus__Snapshot__Type type,
                  const char *label, Bus__Snapshot **out, struct error *err);

/* Asks the leader, so it is never stale. */
int snapshot_read(struct core *core, struct tenant_id tenant, struct snapshot_id id, Bus__Snapshot **out,
                  struct error *err);

int snapshot_delete(struct core *core, struct tenant_id tenant, struct snapshot_id id, struct error *err);

struct snapshot_query {
    struct tenant_id tenant;
    /* Where the page before ended. An empty ID starts at the newest. */
    uint64_t before_created_at_ms;
    const char *before_id;
    /* NULL matches all. */
    const char *sandbox_id, *label;
};

/* Catches up, then visits the matches, newest first, for as long as `visit` returns 1. It must not block. */
int snapshot_list(struct core *core, const struct snapshot_query *query,
                  int (*visit)(void *context, const void *snapshot), void *context, struct error *err);
