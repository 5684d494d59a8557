#include "services/credbroker/vault.h"

#include "lib/cleanup.h"
#include "lib/deadline.h"
#include "lib/id.h"
#include "lib/message.h"
#include "lib/text.h"

#include <string.h>

#define SECRET_COLUMNS "id, name, is_oauth2, version, created_at_ms, updated_at_ms, metadata"

struct seal_context {
    char text[2 * ID_SIZE];
};

static struct seal_context context_of(const char *tenant, const char *id)
{
    struct seal_context context;
    text_format(context.text, sizeof(context.text), "%s/%s", tenant, id);
    return context;
}

static int secret_of(sqlite3_stmt *row, Bus__Secret **out, struct error *err)
{
    Bus__Secret secret = BUS__SECRET__INIT;
    secret.id = sql_column_text(row, 0);
    secret.name = sql_column_text(row, 1);
    secret.is_oauth2 = sqlite3_column_int(row, 2);
    secret.version = (uint64_t)sqlite3_column_int64(row, 3);
    secret.created_at_ms = (uint64_t)sqlite3_column_int64(row, 4);
    secret.updated_at_ms = (uint64_t)sqlite3_column_int64(row, 5);
    secret.metadata = sql_column_text(row, 6);
    *out = message_copy(&secret.base);
    return *out ? 0 : error_no_memory(err);
}

int vault_find(struct sql *store, const char *tenant, const char *reference, Bus__Secret **out, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(store,
                      "SELECT " SECRET_COLUMNS " FROM secrets WHERE tenant = ?1 AND (name = ?2 OR id = lower(?2))"
                      " ORDER BY name = ?2",
                      SQL_ARGS(SQL_TEXT(tenant), SQL_TEXT(reference)), &rows, err);
    if (r == 0)
        r = sql_next(rows, err);
    if (r == 0)
        return error_refuse(err, ERROR_NOT_FOUND, "there is no secret \"%s\"", reference);
    return r < 0 ? r : secret_of(rows, out, err);
}

int vault_list(struct sql *store, const char *tenant, const char *after_name, size_t limit, Bus__Secret **out,
               size_t *count, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r =
        sql_query(store, "SELECT " SECRET_COLUMNS " FROM secrets WHERE tenant = ? AND name > ? ORDER BY name LIMIT ?",
                  SQL_ARGS(SQL_TEXT(tenant), SQL_TEXT(after_name), SQL_INT(limit)), &rows, err);
    for (*count = 0; r == 0 && (r = sql_next(rows, err)) > 0; *count += r == 0)
        r = secret_of(rows, &out[*count], err);
    return r;
}

static int content_seal(const struct master_key *key, const char *id, const Bus__SecretRequest *request,
                        struct buffer *out, struct error *err)
{
    CLEANUP(packed_clear) ProtobufCBinaryData plain = { 0 };
    if (message_pack(&request->content->base, &plain) < 0)
        return error_no_memory(err);
    int r = seal(key, context_of(request->tenant, id).text, (struct span){ plain.data, plain.len }, out, err);
    explicit_bzero(plain.data, plain.len);
    return r;
}

/* 1 if this very create has been done, 0 if it can be. */
static int create_check(struct sql *store, const Bus__SecretRequest *request, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(store, "SELECT count(*), max(id = ?), max(name = ?) FROM secrets WHERE tenant = ?",
                      SQL_ARGS(SQL_TEXT(request->change_id), SQL_TEXT(request->reference), SQL_TEXT(request->tenant)),
                      &rows, err);
    if (r == 0)
        r = sql_next(rows, err);
    if (r < 0 || sqlite3_column_int(rows, 1))
        return r;
    if (sqlite3_column_int(rows, 2))
        return error_refuse(err, ERROR_CONFLICT, "the secret \"%s\" exists; rotate it to change it",
                            request->reference);
    if (sqlite3_column_int(rows, 0) >= SECRETS_PER_TENANT_MAX)
        return error_refuse(err, ERROR_QUOTA, "a tenant has at most %d secrets", SECRETS_PER_TENANT_MAX);
    return 0;
}

int vault_create(struct sql *store, const struct master_key *key, const Bus__SecretRequest *request, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer sealed = { 0 };
    int r = create_check(store, request, err);
    if (r == 0)
        r = content_seal(key, request->change_id, request, &sealed, err);
    if (r != 0)
        return r < 0 ? r : 0;
    return sql_run(store, "INSERT INTO secrets VALUES (?1, ?2, ?3, ?4, 1, ?5, ?5, ?1, ?6, ?7)",
                   SQL_ARGS(SQL_TEXT(request->change_id), SQL_TEXT(request->tenant), SQL_TEXT(request->reference),
                            SQL_INT(request->content->content_case == BUS__SECRET_CONTENT__CONTENT_OAUTH2),
                            SQL_INT(clock_unix_ms()), SQL_BLOB(sealed.data, sealed.size), SQL_TEXT(request->metadata)),
                   err);
}

int vault_rotate(struct sql *store, const struct master_key *key, const char *id, const Bus__SecretRequest *request,
                 struct error *err)
{
    CLEANUP(buffer_clear) struct buffer sealed = { 0 };
    int r = content_seal(key, id, request, &sealed, err);
    if (r < 0)
        return r;
    return sql_run(store,
                   "UPDATE secrets SET change_id = ?1, is_oauth2 = ?2, updated_at_ms = ?3, sealed = ?4,"
                   " metadata = iif(?6 = '', metadata, ?6), version = version + 1 WHERE id = ?5 AND change_id != ?1",
                   SQL_ARGS(SQL_TEXT(request->change_id),
                            SQL_INT(request->content->content_case == BUS__SECRET_CONTENT__CONTENT_OAUTH2),
                            SQL_INT(clock_unix_ms()), SQL_BLOB(sealed.data, sealed.size), SQL_TEXT(id),
                            SQL_TEXT(request->metadata)),
                   err);
}

int vault_delete(struct sql *store, const char *id, struct error *err)
{
    return sql_run(store, "DELETE FROM secrets WHERE id = ?", SQL_ARGS(SQL_TEXT(id)), err);
}

int vault_reveal(struct sql *store, const struct master_key *key, const char *tenant, const char *id,
                 Bus__SecretContent **out, uint64_t *version, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(store, "SELECT sealed, version FROM secrets WHERE tenant = ? AND id = ?",
                      SQL_ARGS(SQL_TEXT(tenant), SQL_TEXT(id)), &rows, err);
    if (r == 0)
        r = sql_next(rows, err);
    if (r <= 0)
        return r < 0 ? r : error_refuse(err, ERROR_NOT_FOUND, "the secret has been deleted");

    CLEANUP(buffer_clear) struct buffer plain = { 0 };
    struct span sealed = { sqlite3_column_blob(rows, 0), (size_t)sqlite3_column_bytes(rows, 0) };
    r = unseal(key, context_of(tenant, id).text, sealed, &plain, err);
    if (r < 0)
        return r;
    *out = bus__secret_content__unpack(NULL, plain.size, plain.data);
    explicit_bzero(plain.data, plain.size);
    *version = (uint64_t)sqlite3_column_int64(rows, 1);
    return *out ? 0 : error_no_memory(err);
}

void secret_content_freep(Bus__SecretContent **pointer)
{
    Bus__SecretContent *content = TAKE(*pointer);
    if (!content)
        return;
    bool is_oauth2 = content->content_case == BUS__SECRET_CONTENT__CONTENT_OAUTH2;
    const char *secret = is_oauth2 ? content->oauth2->client_secret : content->value;
    if (secret && *secret)
        explicit_bzero((char *)secret, strlen(secret));
    message_free(content);
}
