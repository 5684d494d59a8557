#include "services/scheduler/failover/owners.h"

#include "lib/cleanup.h"
#include "services/scheduler/failover/leases.h"

int title_read(struct bus *bus, const char *sandbox_id, struct title *out, struct error *err)
{
    *out = (struct title){ .bus = bus };
    if (sandbox_id_parse(sandbox_id, &out->id) < 0)
        return error_refuse(err, ERROR_INVALID, "malformed sandbox ID");
    int r = bucket_get(bus, BUCKET_OWNERS, out->id.text, &bus__owner__descriptor, &out->owner, &out->revision, err);
    if (r < 0 && r != -ENOENT)
        return r;
    if (r < 0 || !out->owner->host[0])
        return error_refuse(err, ERROR_NOT_FOUND, "there is no sandbox %s", out->id.text);

    const Bus__Move *move = out->owner->move;
    bool is_sound = name_is_valid(out->owner->host) && (!move || name_is_valid(move->from_host));
    for (size_t i = 0; move && i < move->n_refusers; i++)
        is_sound &= name_is_valid(move->refusers[i]);
    if (!is_sound)
        return error_set(err, -EBADMSG, "the owner of %s is damaged", out->id.text);
    return lease_is_revoked(bus, out->owner->host, &out->is_host_lost, err);
}

void title_clear(struct title *title)
{
    message_free(TAKE(title->owner));
}

int title_swap(const struct title *title, const Bus__Owner *next, const struct error *failure, struct error *err)
{
    struct failure_view view;
    Bus__Owner owner = *next;
    if (failure)
        owner.failure = failure_view_init(&view, failure);
    return bucket_swap(title->bus, BUCKET_OWNERS, title->id.text, &owner.base, title->revision, err);
}

enum motion { MOTION_NONE, MOTION_UNDER_WAY, MOTION_STALLED };

static int store_owner(struct mirror *mirror, const char *id, const void *value, struct error *err)
{
    const Bus__Owner *owner = value;
    enum motion motion = MOTION_NONE;
    if (owner->move)
        motion = owner->move->is_stalled ? MOTION_STALLED : MOTION_UNDER_WAY;
    return sql_run(mirror->sql, "REPLACE INTO records VALUES (?, ?, ?)",
                   SQL_ARGS(SQL_TEXT(id), SQL_TEXT(owner->host), SQL_INT(motion)), err);
}

int owners_start(struct bus *bus, struct mirror **out, struct error *err)
{
    static const struct mirror_kind kind = {
        .bucket = BUCKET_OWNERS,
        .type = &bus__owner__descriptor,
        .schema = "CREATE TABLE records (key TEXT PRIMARY KEY, host TEXT, motion INTEGER) WITHOUT ROWID;"
                  "CREATE INDEX by_host ON records (host, motion);"
                  "CREATE INDEX moving ON records (motion) WHERE motion > 0",
        .store = store_owner,
    };
    return mirror_start(bus, &kind, out, err);
}

static int owners_find(struct mirror *owners, const char *query, const struct sql_value *args, struct buffer *ids,
                       struct error *err)
{
    LOCK_SCOPE(sql_lock(owners->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(owners->sql, query, args, &rows, err);
    while (r >= 0 && (r = sql_next(rows, err)) > 0) {
        struct sandbox_id id;
        if (sandbox_id_parse(sql_column_text(rows, 0), &id) == 0 && buffer_append(ids, &id, sizeof(id)) < 0)
            return error_no_memory(err);
    }
    return r;
}

int owners_find_on_host(struct mirror *owners, const char *host, struct buffer *ids, struct error *err)
{
    return owners_find(owners, "SELECT key FROM records WHERE host = ?", SQL_ARGS(SQL_TEXT(host)), ids, err);
}

int owners_find_moving(struct mirror *owners, bool with_stalled, struct buffer *ids, struct error *err)
{
    return owners_find(owners, "SELECT key FROM records WHERE motion > 0 AND motion <= ?",
                       SQL_ARGS(SQL_INT(with_stalled ? MOTION_STALLED : MOTION_UNDER_WAY)), ids, err);
}
