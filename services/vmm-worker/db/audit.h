/* The stored audit logs. They know nothing of hashes and signatures. The functions that do not say otherwise are parts
 * of a transaction of the caller's, who holds the database's lock. */
#pragma once

#include "lib/id.h"
#include "proto/worker.pb-c.h"
#include "services/vmm-worker/db/db.h"

#define AUDIT_PAGE_MAX 1000

struct audit_row {
    uint64_t seq;
    const char *kind;
    const char *verdict; /* Or NULL. */
    const char *once;    /* What a repeat would have too, or NULL. */
    const char *json;
};

/* From malloc; NULL while the log has no record. -ENOENT if there is no such log. */
int db_get_seal(struct db *db, const char *sandbox_id, char **out, struct error *err);
int db_put_seal(struct db *db, const char *sandbox_id, const char *seal, struct error *err);

/* An empty log, for the same tenant as another. One that exists is left as it is. */
int db_add_audit_log(struct db *db, const char *sandbox_id, const char *like_sandbox_id, struct error *err);

/* Returns 1, 0 or a negative errno. */
int db_has_audit_row(struct db *db, const char *sandbox_id, const char *once, struct error *err);
int db_add_audit_row(struct db *db, const char *sandbox_id, const struct audit_row *row, struct error *err);
int db_remove_audit_rows(struct db *db, const char *sandbox_id, uint64_t before_seq, struct error *err);

/* Finds a log with rows from that time or before, and the last of them. `last_seq` gets 0 if there is none. */
int db_find_old_audit_rows(struct db *db, uint64_t stored_by_ms, struct sandbox_id *sandbox_id, uint64_t *last_seq,
                           struct error *err);

/* Removes the empty logs of deleted sandboxes. `oldest_ms` gets the time of the oldest row, or 0. */
int db_prune_audit_logs(struct db *db, uint64_t *oldest_ms, struct error *err);

/* Takes the lock itself. -ENOENT also for another tenant's. */
int db_list_audit(struct db *db, const Bus__AuditRequest *request, Bus__AuditPage **out, struct error *err);
