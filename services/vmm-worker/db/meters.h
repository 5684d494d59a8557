/* Usage. Each sandbox and snapshot has a meter, which says what it holds. A tenant's meters add up to its totals, and
 * time at those totals goes into a row for each hour. A meter changes in the same transaction as its thing does, so
 * no crash can count an instant twice, or not at all. */
#pragma once

#include "lib/id.h"
#include "proto/records.pb-c.h"
#include "proto/registry.pb-c.h"
#include "services/vmm-worker/db/db.h"

/* A time of change that charges nothing since the tenant's usage was last brought up to date. */
#define METER_UNKNOWN_TIME 0

/* These three are parts of the caller's transaction. A state that is only passed through changes no meter. */
int db_meter_sandbox(struct db *db, const Bus__Sandbox *record, uint64_t at_ms, struct error *err);
int db_meter_snapshot(struct db *db, const Bus__Snapshot *record, struct error *err);
int db_remove_meter(struct db *db, const char *id, uint64_t at_ms, struct error *err);

/* So is this, for a snapshot that is about to be deleted. The next of its sandbox that is kept for good may share all
 * of its data, and so takes over its charge, up to its own whole size. */
int db_bequeath_meter(struct db *db, const char *snapshot_id, uint64_t at_ms, struct error *err);

/* The sandbox's VM ended at a time that nobody knows. */
int db_stop_meter(struct db *db, const char *sandbox_id, struct error *err);

/* Brings every tenant's usage up to that time, and forgets the hours that are too old. */
int db_accrue_usage(struct db *db, uint64_t at_ms, struct error *err);

/* A reading of the counter of a VM's tap, which outlives any service. What it has gained is charged. */
struct tap_reading {
    const char *tenant, *sandbox_id, *name;
    uint64_t sent_bytes;
    bool is_last;
};

int db_meter_tap(struct db *db, const struct tap_reading *reading, struct error *err);

/* Steps `tenant`, which starts empty, through those that hold something. Returns 1, 0 at the end, or an error. */
int db_next_tenant(struct db *db, struct tenant_id *tenant, bool *has_vms, struct error *err);

#define USAGE_ROWS_MAX 64

/* Some of the rows that KV has yet to be told, for message_free(). */
int db_read_due_usage(struct db *db, Bus__MeterRequest **out, struct error *err);

/* A row that has grown since it was read stays due. */
int db_clear_due_usage(struct db *db, const Bus__MeterRequest *published, struct error *err);

/* Makes the rows from that hour on due again. */
int db_requeue_usage(struct db *db, uint64_t first_hour, struct error *err);
