#include "services/vmm-worker/db/sandboxes.h"

#include "lib/cleanup.h"
#include "proto/scheduler.pb-c.h"
#include "services/vmm-worker/db/bundles.h"
#include "services/vmm-worker/db/copies.h"
#include "services/vmm-worker/db/dossier.h"
#include "services/vmm-worker/db/history.h"
#include "services/vmm-worker/db/meters.h"
#include "services/vmm-worker/db/sealed.h"
#include "services/vmm-worker/db/sessions.h"
#include "services/vmm-worker/db/snapshots.h"

static int remove_rows(struct db *db, const char *id, uint64_t at_ms, struct error *err)
{
    static const char *const deletions[] = {
        "DELETE FROM sandboxes WHERE id = ?",           "DELETE FROM environments WHERE sandbox_id = ?",
        "DELETE FROM networks WHERE sandbox_id = ?",    "DELETE FROM sessions WHERE sandbox_id = ?",
        "DELETE FROM sealed_rows WHERE sandbox_id = ?", "DELETE FROM taps WHERE sandbox_id = ?",
    };
    int r = db_run_each(db, deletions, ARRAY_SIZE(deletions), id, err);
    if (r >= 0)
        r = db_remove_meter(db, id, at_ms, err);
    return r < 0 ? r : db_use_bundles(db, id, NULL, err);
}

static int remove_sandbox(struct db *db, const char *id, uint64_t at_ms, struct error *err)
{
    int r = remove_rows(db, id, at_ms, err);
    if (r >= 0)
        r = db_delete_tiered_snapshots(db, id, err);
    if (r >= 0)
        r = db_queue_copy(db, BUCKET_SANDBOXES, id, NULL, err);
    return r < 0 ? r : db_queue_copy(db, BUCKET_OWNERS, id, NULL, err);
}

static int put_record(struct db *db, const Bus__Sandbox *record, uint64_t at_ms, struct error *err)
{
    if (record->state == BUS__SANDBOX__STATE__DELETED)
        return remove_sandbox(db, record->id, at_ms, err);

    Bus__Owner owner = BUS__OWNER__INIT;
    owner.format = RECORD_FORMAT;
    owner.host = record->host;
    owner.generation = record->generation;
    int r = sql_run(db->sql,
                    "INSERT INTO sandboxes (id, tenant, record, owner) VALUES (?, ?, ?, ?)"
                    " ON CONFLICT (id) DO UPDATE SET record = excluded.record, owner = excluded.owner",
                    SQL_ARGS(SQL_TEXT(record->id), SQL_TEXT(record->tenant), SQL_MESSAGE(record), SQL_MESSAGE(&owner)),
                    err);
    if (r >= 0)
        r = db_meter_sandbox(db, record, at_ms, err);
    return r < 0 ? r : db_queue_copy(db, BUCKET_SANDBOXES, record->id, &record->base, err);
}

static int put_facts(struct db *db, const char *id, const struct facts *facts, struct error *err)
{
    Bus__StoredFacts stored = facts_to_stored(facts);
    return sql_run(db->sql, "UPDATE sandboxes SET facts = ? WHERE id = ?", SQL_ARGS(SQL_MESSAGE(&stored), SQL_TEXT(id)),
                   err);
}

/* No scheduler has placed it, so the worker writes its owner. */
static int put_child(struct db *db, const struct db_child *child, uint64_t at_ms, struct error *err)
{
    const char *id = child->record->id;
    int r = put_record(db, child->record, at_ms, err);
    if (r >= 0)
        r = put_facts(db, id, child->facts, err);
    if (r < 0)
        return r;
    return sql_run(db->sql, "INSERT INTO outbox (bucket, key, value) SELECT ?, id, owner FROM sandboxes WHERE id = ?",
                   SQL_ARGS(SQL_INT(BUCKET_OWNERS), SQL_TEXT(id)), err);
}

/* With NULL, every one. */
static int remove_unborn(struct db *db, const char *id, struct error *err)
{
#define UNBORN " WHERE sandbox_id = coalesce(?, sandbox_id) AND sandbox_id NOT IN (SELECT id FROM sandboxes)"
    int r = sql_run(db->sql, "DELETE FROM environments" UNBORN, SQL_ARGS(SQL_TEXT(id)), err);
    return r < 0 ? r : sql_run(db->sql, "DELETE FROM networks" UNBORN, SQL_ARGS(SQL_TEXT(id)), err);
}

static int put_offspring(struct db *db, const struct db_change *change, uint64_t at_ms, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r >= 0 && i < change->child_count; i++)
        r = put_child(db, &change->children[i], at_ms, err);
    for (size_t i = 0; r >= 0 && i < change->unborn_count; i++)
        r = remove_unborn(db, change->unborn[i].text, err);
    return r;
}

static int put_operation(struct db *db, const struct db_change *change, struct error *err)
{
    int r = db_put_operation(db, change->operation, change->event, change->request, err);
    return r >= 0 && change->withdrawal ? db_put_withdrawal(db, change->withdrawal, change->operation->id, err) : r;
}

int db_apply(struct db *db, const char *sandbox_id, const struct db_change *change, struct error *err)
{
    /* So that a tenant can check its usage against its operations. */
    bool ends_operation = change->operation && change->operation->completed_at_ms;
    uint64_t at_ms = ends_operation ? change->operation->completed_at_ms : clock_unix_ms();
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    int r = sql_begin(db->sql, &transaction, err);
    if (r >= 0 && change->record)
        r = put_record(db, change->record, at_ms, err);
    if (r >= 0 && change->record && change->changes_upload)
        r = db_use_bundles(db, sandbox_id, change->record->upload, err);
    if (r >= 0 && change->dossier)
        r = db_import_dossier(db, change->dossier, change->is_rewound, err);
    if (r >= 0 && change->seals_with)
        r = db_seal_rows(db, sandbox_id, change->seals_with, err);
    if (r >= 0 && change->unseals_with)
        r = db_unseal_rows(db, sandbox_id, change->unseals_with, err);
    if (r >= 0 && change->environment)
        r = sql_run(db->sql, "INSERT INTO environments VALUES (?, ?)",
                    SQL_ARGS(SQL_TEXT(sandbox_id), SQL_MESSAGE(change->environment)), err);
    if (r >= 0 && change->environment)
        r = sql_run(db->sql, "INSERT OR IGNORE INTO audit_logs SELECT id, tenant, NULL FROM sandboxes WHERE id = ?",
                    SQL_ARGS(SQL_TEXT(sandbox_id)), err);
    if (r >= 0 && change->network)
        r = sql_run(db->sql, "INSERT OR REPLACE INTO networks VALUES (?, ?)",
                    SQL_ARGS(SQL_TEXT(sandbox_id), SQL_MESSAGE(change->network)), err);
    if (r >= 0 && change->facts)
        r = put_facts(db, sandbox_id, change->facts, err);
    if (r >= 0 && change->closes_sessions)
        r = db_close_sessions(db, sandbox_id, err);
    if (r >= 0 && change->snapshot)
        r = db_add_snapshot(db, change->snapshot, change->kept_count, err);
    if (r >= 0)
        r = put_offspring(db, change, at_ms, err);
    if (r >= 0 && change->operation)
        r = put_operation(db, change, err);
    return r < 0 ? r : db_commit(db, &transaction, err);
}

int db_list_sandboxes(struct db *db,
                      int (*visit)(void *context, const Bus__Sandbox *record, const struct facts *facts,
                                   struct error *err),
                      void *context, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(db->sql, "SELECT record, facts FROM sandboxes ORDER BY id", NULL, &rows, err);
    while (r >= 0 && (r = sql_next(rows, err)) > 0) {
        CLEANUP(message_freep) Bus__Sandbox *record = NULL;
        CLEANUP(message_freep) Bus__StoredFacts *stored = NULL;
        r = sql_column_message(rows, 0, &bus__sandbox__descriptor, &record, err);
        if (r >= 0)
            r = sql_column_message(rows, 1, &bus__stored_facts__descriptor, &stored, err);
        if (r < 0)
            return r;
        struct facts facts = facts_from_stored(stored);
        r = visit(context, record, &facts, err);
    }
    return r;
}

int db_get_environment(struct db *db, const char *sandbox_id, Bus__StoredEnvironment **out, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return db_query_message(db, "SELECT variables FROM environments WHERE sandbox_id = ?",
                            SQL_ARGS(SQL_TEXT(sandbox_id)), &bus__stored_environment__descriptor, out,
                            "sandbox's environment", err);
}

int db_get_network(struct db *db, const char *sandbox_id, Bus__StoredNetwork **out, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return db_query_message(db, "SELECT record FROM networks WHERE sandbox_id = ?", SQL_ARGS(SQL_TEXT(sandbox_id)),
                            &bus__stored_network__descriptor, out, "sandbox", err);
}

/* A record holds the text as it is. A chance match in other text only keeps a file for longer. */
int db_has_memory(struct db *db, const char *compatibility, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    return db_query_row(db,
                        "SELECT 1 FROM (SELECT record FROM sandboxes UNION ALL SELECT record FROM snapshots)"
                        " WHERE instr(record, CAST(? AS BLOB))",
                        SQL_ARGS(SQL_TEXT(compatibility)), &row, err);
}

int db_disown(struct db *db, const char *sandbox_id, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return db_queue_copy(db, BUCKET_OWNERS, sandbox_id, NULL, err);
}

int db_forget_sandbox(struct db *db, const char *sandbox_id, uint64_t at_ms, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    int r = sql_begin(db->sql, &transaction, err);
    if (r >= 0)
        r = db_clear_dossier(db, sandbox_id, err);
    if (r >= 0)
        r = remove_rows(db, sandbox_id, at_ms, err);
    return r < 0 ? r : db_commit(db, &transaction, err);
}

int db_forget_unborn(struct db *db, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return remove_unborn(db, NULL, err);
}
