#include "services/credbroker/upgrade.h"

#include "lib/bucket.h"
#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "services/credbroker/replica.h"

/* Every query gives the ID or name that makes the key, then the tenant. */
static int record_keep(struct sql *replica, struct record_key key, sqlite3_stmt *row, Bus__Record *record,
                       struct error *err)
{
    record->format = RECORD_FORMAT;
    record->version = 1;
    record->tenant = sql_column_text(row, 1);
    return replica_merge(replica, key.text, record, err);
}

static uint64_t number_at(sqlite3_stmt *row, int column)
{
    return (uint64_t)sqlite3_column_int64(row, column);
}

static int tenant_convert(struct sql *replica, sqlite3_stmt *row, Bus__Record *record, struct error *err)
{
    Bus__Tenant tenant = BUS__TENANT__INIT;
    tenant.name = sql_column_text(row, 0);
    tenant.created_at_ms = number_at(row, 2);
    record->body_case = BUS__RECORD__BODY_NAMING;
    record->naming = &tenant;
    return record_keep(replica, record_key_of("tenant", tenant.name), row, record, err);
}

static int key_convert(struct sql *replica, sqlite3_stmt *row, Bus__Record *record, struct error *err)
{
    Bus__ApiKey key = BUS__API_KEY__INIT;
    key.format = RECORD_FORMAT;
    key.tenant = sql_column_text(row, 1);
    key.created_at_ms = number_at(row, 2);
    record->body_case = BUS__RECORD__BODY_API_KEY;
    record->api_key = &key;
    return record_keep(replica, record_key_of("key", sql_column_text(row, 0)), row, record, err);
}

static int secret_convert(struct sql *replica, sqlite3_stmt *row, Bus__Record *record, struct error *err)
{
    Bus__Secret facts = BUS__SECRET__INIT;
    facts.name = sql_column_text(row, 0);
    facts.id = sql_column_text(row, 2);
    facts.is_oauth2 = number_at(row, 3) != 0;
    facts.version = number_at(row, 4);
    facts.created_at_ms = number_at(row, 5);
    facts.updated_at_ms = number_at(row, 6);
    facts.metadata = sql_column_text(row, 7);
    Bus__StoredSecret secret = BUS__STORED_SECRET__INIT;
    secret.facts = &facts;
    secret.sealed.data = (uint8_t *)sqlite3_column_blob(row, 8);
    secret.sealed.len = (size_t)sqlite3_column_bytes(row, 8);
    const char *change_id = sql_column_text(row, 9);
    record->change_ids = &change_id;
    record->n_change_ids = 1;
    record->body_case = BUS__RECORD__BODY_SECRET;
    record->secret = &secret;
    return record_keep(replica, record_key_of_secret(sql_column_text(row, 1), facts.name), row, record, err);
}

/* Encoded messages that are laid end to end decode as one, with their lists joined. */
static int part_append(struct buffer *packed, const Bus__Holder *part, struct error *err)
{
    uint8_t *room = buffer_reserve(packed, bus__holder__get_packed_size(part) + 1);
    if (!room)
        return error_no_memory(err);
    buffer_commit(packed, bus__holder__pack(part, room));
    return 0;
}

/* A row is a grant, or else the ID of a secret that is revoked. */
static int list_item_append(struct buffer *packed, sqlite3_stmt *row, struct error *err)
{
    CLEANUP(message_freep) Bus__Grant *grant = NULL;
    const char *secret_id = sql_column_text(row, 1);
    int r = *secret_id ? 0 : sql_column_message(row, 0, &bus__grant__descriptor, &grant, err);
    Bus__Holder part = BUS__HOLDER__INIT;
    part.grants = &grant;
    part.n_grants = grant != NULL;
    part.revoked = &secret_id;
    part.n_revoked = grant == NULL;
    return r < 0 ? r : part_append(packed, &part, err);
}

static int holder_convert(struct sql *replica, sqlite3_stmt *row, Bus__Record *record, struct error *err)
{
    const char *id = sql_column_text(row, 0);
    Bus__Holder head = BUS__HOLDER__INIT;
    head.parent_id = sql_column_text(row, 2);
    head.revision = number_at(row, 3);
    head.is_deleted = number_at(row, 4) != 0;

    CLEANUP(buffer_clear) struct buffer packed = { 0 };
    CLEANUP(sql_releasep) sqlite3_stmt *items = NULL;
    int r = part_append(&packed, &head, err);
    if (r == 0)
        r = sql_query(replica,
                      "SELECT terms, '', rowid FROM grants WHERE holder = ?1 UNION ALL"
                      " SELECT NULL, secret_id, 0 FROM revocations WHERE holder = ?1 AND secret_id != '' ORDER BY 3",
                      SQL_ARGS(SQL_TEXT(id)), &items, err);
    while (r == 0 && (r = sql_next(items, err)) > 0)
        r = list_item_append(&packed, items, err);
    if (r < 0)
        return r;

    CLEANUP(message_freep) Bus__Holder *holder = bus__holder__unpack(NULL, packed.size, packed.data);
    if (!holder)
        return error_no_memory(err);
    record->expires_at_ms = holder->is_deleted ? clock_unix_ms() : 0;
    record->body_case = BUS__RECORD__BODY_HOLDER;
    record->holder = holder;
    return record_keep(replica, record_key_of("holder", id), row, record, err);
}

/* Tenants go last, since the others refer to them. */
static const struct table {
    const char *query, *removal;
    int (*convert)(struct sql *replica, sqlite3_stmt *row, Bus__Record *record, struct error *err);
} tables[] = {
    { "SELECT id, tenant, parent_id, revision, is_deleted FROM holders", "DELETE FROM holders", holder_convert },
    { "SELECT name, tenant, id, is_oauth2, version, created_at_ms, updated_at_ms, metadata, sealed, change_id"
      " FROM secrets",
      "DELETE FROM secrets", secret_convert },
    { "SELECT hash, tenant, created_at_ms FROM keys", "DELETE FROM keys", key_convert },
    { "SELECT name, id, created_at_ms FROM tenants", "DELETE FROM tenants", tenant_convert },
};

static int table_convert(struct sql *replica, const struct table *table, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(replica, table->query, NULL, &rows, err);
    while (r == 0 && (r = sql_next(rows, err)) > 0)
        r = table->convert(replica, rows, &(Bus__Record)BUS__RECORD__INIT, err);
    return r < 0 ? r : sql_run(replica, table->removal, NULL, err);
}

int upgrade_replica(struct sql *replica, struct error *err)
{
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    int r = sql_begin(replica, &transaction, err);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(tables); i++)
        r = table_convert(replica, &tables[i], err);
    return r < 0 ? error_wrap(err, r, "cannot upgrade the database") : sql_commit(&transaction, err);
}
