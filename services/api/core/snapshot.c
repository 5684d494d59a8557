#include "services/api/core/snapshot.h"

#include "lib/cleanup.h"
#include "lib/mirror.h"
#include "lib/snapshot_deletion.h"
#include "lib/text.h"
#include "services/api/core/standin.h"

#include <string.h>

const char *snapshot_label(const Bus__Snapshot *snapshot)
{
    return snapshot->label[0] ? snapshot->label : snapshot->name;
}

static int store_snapshot(struct mirror *mirror, const char *id, const void *value, struct error *err)
{
    const Bus__Snapshot *snapshot = value;
    if (snapshot->is_template)
        return 0;
    return sql_run(mirror->sql, "REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?)",
                   SQL_ARGS(SQL_TEXT(id), SQL_TEXT(snapshot->tenant), SQL_INT(snapshot->created_at_ms),
                            SQL_TEXT(snapshot->sandbox_id), SQL_TEXT(snapshot_label(snapshot)), SQL_MESSAGE(snapshot)),
                   err);
}

int snapshot_mirror_start(struct bus *bus, struct mirror **out, struct error *err)
{
    static const struct mirror_kind kind = {
        .bucket = BUCKET_SNAPSHOTS,
        .type = &bus__snapshot__descriptor,
        .schema = "CREATE TABLE records (key TEXT PRIMARY KEY, tenant TEXT, created_at_ms INTEGER, sandbox_id TEXT,"
                  "  label TEXT, record BLOB);"
                  "CREATE INDEX by_age ON records (tenant, created_at_ms, key)",
        .store = store_snapshot,
    };
    return mirror_start(bus, &kind, out, err);
}

int snapshot_take(const struct operation_caller *caller, struct sandbox_id sandbox, Bus__Snapshot__Type type,
                  const char *label, Bus__Snapshot **out, struct error *err)
{
    struct snapshot_id id = claim_snapshot_id(caller->claim);
    Bus__TakeSnapshot take = BUS__TAKE_SNAPSHOT__INIT;
    take.snapshot_id = id.text;
    take.type = type;
    take.label = label;
    Bus__ActRequest act = BUS__ACT_REQUEST__INIT;
    act.action = BUS__OPERATION__ACTION__SNAPSHOT;
    act.snapshot = &take;

    int r = operation_perform(caller, sandbox, &act, NULL, err);
    return r < 0 ? r : snapshot_read(caller->core, caller->tenant, id, out, err);
}

int snapshot_read(struct core *core, struct tenant_id tenant, struct snapshot_id id, Bus__Snapshot **out,
                  struct error *err)
{
    CLEANUP(message_freep) Bus__Snapshot *snapshot = NULL;
    int r = bucket_get(core->bus, BUCKET_SNAPSHOTS, id.text, &bus__snapshot__descriptor, &snapshot, NULL, err);
    if (r < 0 && r != -ENOENT)
        return r;
    if (r < 0 || snapshot->is_template || strcmp(snapshot->tenant, tenant.text) != 0)
        return error_refuse(err, ERROR_NOT_FOUND, "there is no snapshot %s", id.text);
    *out = TAKE(snapshot);
    return 0;
}

int snapshot_delete(struct core *core, struct tenant_id tenant, struct snapshot_id id, struct error *err)
{
    CLEANUP(message_freep) Bus__Snapshot *snapshot = NULL;
    int r = snapshot_read(core, tenant, id, &snapshot, err);
    if (r < 0)
        return r;
    char standin[NAME_SIZE];
    (void)text_copy(standin, sizeof(standin), snapshot->host);
    if (snapshot->bundle[0])
        (void)standin_choose(core, id.text, standin);
    r = snapshot_ask_deletion(core->bus, snapshot, standin, deadline_in(CORE_CALL_MS), err);
    /* The call was repeated, or another came first. */
    return r < 0 && err->kind == ERROR_NOT_FOUND ? 0 : r;
}

int snapshot_list(struct core *core, const struct snapshot_query *query,
                  int (*visit)(void *context, const void *snapshot), void *context, struct error *err)
{
    int r = bucket_watch_catch_up(core->snapshots->watch, deadline_in(CORE_CALL_MS), err);
    if (r < 0)
        return r;

    uint64_t before_ms = query->before_id[0] ? query->before_created_at_ms : INT64_MAX;
    return mirror_visit(core->snapshots,
                        "SELECT record FROM records WHERE tenant = ?1 AND (created_at_ms, key) < (?2, ?3)"
                        "  AND sandbox_id = coalesce(?4, sandbox_id) AND label = coalesce(?5, label)"
                        "  ORDER BY created_at_ms DESC, key DESC",
                        SQL_ARGS(SQL_TEXT(query->tenant.text), SQL_INT(before_ms), SQL_TEXT(query->before_id),
                                 SQL_TEXT(query->sandbox_id), SQL_TEXT(query->label)),
                        visit, context, err);
}
