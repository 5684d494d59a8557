#include "services/vmm-worker/db/sealed.h"

#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/seal.h"
#include "lib/text.h"
#include "proto/worker_store.pb-c.h"

#include <openssl/hmac.h>
#include <string.h>

/* What a sealed audit record starts with. A clear one is a JSON object. */
#define AUDIT_PREFIX "sealed:"
#define AUDIT_RECORDS_AT_ONCE 256

/* In the place of a session's ID. */
#define ROW_OF_VARIABLES "variables"
#define ROW_OF_AUDIT "audit"

/* Each sandbox has a key of its own, and each row is bound to its ID. */
static int run_cipher(bool seals, const struct data_key *key, const char *sandbox_id, const char *row, struct span in,
                      struct buffer *out, struct error *err)
{
    char purpose[2 * ID_SIZE];
    CLEANUP(seal_key_clear) struct seal_key derived = { 0 };
    text_format(purpose, sizeof(purpose), "berth rows 1 %s", sandbox_id);
    if (!HMAC(EVP_sha256(), key->bytes, sizeof(key->bytes), (const uint8_t *)purpose, strlen(purpose), derived.bytes,
              NULL))
        return error_no_memory(err);
    int r = seals ? seal(&derived, row, in, out, err) : unseal(&derived, row, in, out, err);
    if (r == -EBADMSG)
        return error_refuse(err, ERROR_PRECONDITION, "a sealed row of the sandbox (%s) is damaged", row);
    return r;
}

static struct span column_span(sqlite3_stmt *row, int column)
{
    const uint8_t *data = sqlite3_column_blob(row, column);
    return (struct span){ data, (size_t)sqlite3_column_bytes(row, column) };
}

/* What is left still tells a terminal from a process and a watch. */
static int strip_session(struct db *db, sqlite3_stmt *row, struct error *err)
{
    CLEANUP(message_freep) Bus__Session *session = NULL;
    int r = sql_column_message(row, 1, &bus__session__descriptor, &session, err);
    if (r < 0)
        return r;
    Bus__Session bare = *session;
    Guest__Command command = GUEST__COMMAND__INIT;
    bare.path = "";
    if (session->command) {
        command.pty = session->command->pty;
        command.open_stdin = session->command->open_stdin;
        bare.command = &command;
    }
    return sql_run(db->sql, "UPDATE sessions SET record = ? WHERE id = ?",
                   SQL_ARGS(SQL_MESSAGE(&bare), SQL_TEXT(session->id)), err);
}

static int keep_sealed(struct db *db, const char *sandbox_id, const struct data_key *key, sqlite3_stmt *row,
                       struct error *err)
{
    const char *id = sql_column_text(row, 0);
    CLEANUP(buffer_clear) struct buffer sealed = { 0 };
    int r = run_cipher(true, key, sandbox_id, id, column_span(row, 1), &sealed, err);
    if (r >= 0)
        r = sql_run(db->sql, "INSERT INTO sealed_rows VALUES (?, ?, ?)",
                    SQL_ARGS(SQL_TEXT(sandbox_id), SQL_TEXT(id), SQL_BLOB(sealed.data, sealed.size)), err);
    return r < 0 || strcmp(id, ROW_OF_VARIABLES) == 0 ? r : strip_session(db, row, err);
}

/* A query may change the row that it is at, so long as the index that it follows stays as it is. */
int db_seal_rows(struct db *db, const char *sandbox_id, const struct data_key *key, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(db->sql,
                      "SELECT id, record FROM sessions WHERE sandbox_id = ?1 AND state != ?2"
                      " UNION ALL SELECT '" ROW_OF_VARIABLES "', variables FROM environments WHERE sandbox_id = ?1",
                      SQL_ARGS(SQL_TEXT(sandbox_id), SQL_INT(BUS__SESSION__STATE__PENDING)), &rows, err);
    while (r >= 0 && (r = sql_next(rows, err)) > 0)
        r = keep_sealed(db, sandbox_id, key, rows, err);
    if (r < 0)
        return r;
    return sql_run(db->sql, "UPDATE environments SET variables = x'' WHERE sandbox_id = ?",
                   SQL_ARGS(SQL_TEXT(sandbox_id)), err);
}

static int put_back(struct db *db, const char *sandbox_id, const struct data_key *key, sqlite3_stmt *row,
                    struct error *err)
{
    const char *id = sql_column_text(row, 0);
    CLEANUP(plain_clear) struct buffer clear = { 0 };
    int r = run_cipher(false, key, sandbox_id, id, column_span(row, 1), &clear, err);
    if (r < 0 || clear.size == 0)
        return r;
    if (strcmp(id, ROW_OF_VARIABLES) == 0)
        return sql_run(db->sql, "UPDATE environments SET variables = ? WHERE sandbox_id = ?",
                       SQL_ARGS(SQL_BLOB(clear.data, clear.size), SQL_TEXT(sandbox_id)), err);
    return sql_run(db->sql, "UPDATE sessions SET record = ? WHERE id = ?",
                   SQL_ARGS(SQL_BLOB(clear.data, clear.size), SQL_TEXT(id)), err);
}

int db_unseal_rows(struct db *db, const char *sandbox_id, const struct data_key *key, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(db->sql, "SELECT id, sealed FROM sealed_rows WHERE sandbox_id = ?",
                      SQL_ARGS(SQL_TEXT(sandbox_id)), &rows, err);
    while (r >= 0 && (r = sql_next(rows, err)) > 0)
        r = put_back(db, sandbox_id, key, rows, err);
    if (r < 0)
        return r;
    return sql_run(db->sql, "DELETE FROM sealed_rows WHERE sandbox_id = ?", SQL_ARGS(SQL_TEXT(sandbox_id)), err);
}

static int seal_audit_record(struct db *db, const char *sandbox_id, const struct data_key *key, sqlite3_stmt *row,
                             struct error *err)
{
    CLEANUP(buffer_clear) struct buffer sealed = { 0 };
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    int r = run_cipher(true, key, sandbox_id, ROW_OF_AUDIT, column_span(row, 1), &sealed, err);
    if (r < 0)
        return r;
    if (buffer_printf(&text, AUDIT_PREFIX) < 0 || base64_encode(sealed.data, sealed.size, &text) < 0)
        return error_no_memory(err);
    return sql_run(db->sql, "UPDATE audit_rows SET json = ? WHERE sandbox_id = ? AND seq = ?",
                   SQL_ARGS(SQL_TEXT(text.data), SQL_TEXT(sandbox_id), SQL_INT(sqlite3_column_int64(row, 0))), err);
}

/* Moves `after_seq` on to the last that it has sealed. */
static int seal_some_audit(struct db *db, const char *sandbox_id, const struct data_key *key, int64_t *after_seq,
                           struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_begin(db->sql, &transaction, err);
    if (r >= 0)
        r = sql_query(db->sql,
                      "SELECT seq, json FROM audit_rows WHERE sandbox_id = ? AND seq > ? AND kind != 'lifecycle'"
                      " AND json LIKE '{%' ORDER BY seq LIMIT ?",
                      SQL_ARGS(SQL_TEXT(sandbox_id), SQL_INT(*after_seq), SQL_INT(AUDIT_RECORDS_AT_ONCE)), &rows, err);
    while (r >= 0 && (r = sql_next(rows, err)) > 0) {
        *after_seq = sqlite3_column_int64(rows, 0);
        r = seal_audit_record(db, sandbox_id, key, rows, err);
    }
    return r < 0 ? r : db_commit(db, &transaction, err);
}

int db_seal_audit(struct db *db, const char *sandbox_id, const struct data_key *key, struct error *err)
{
    int r = 0;
    for (int64_t seq = 0, before = -1; r >= 0 && seq != before;) {
        before = seq;
        r = seal_some_audit(db, sandbox_id, key, &seq, err);
    }
    return r;
}

bool audit_page_is_sealed(const Bus__AuditPage *page)
{
    for (size_t i = 0; i < page->n_records; i++)
        if (text_after(page->records[i], AUDIT_PREFIX))
            return true;
    return false;
}

int audit_page_unseal(Bus__AuditPage *page, const char *sandbox_id, const struct data_key *key, struct error *err)
{
    for (size_t i = 0; i < page->n_records; i++) {
        const char *text = text_after(page->records[i], AUDIT_PREFIX);
        if (!text)
            continue;
        CLEANUP(buffer_clear) struct buffer sealed = { 0 };
        CLEANUP(plain_clear) struct buffer clear = { 0 };
        if (base64_decode(text, strlen(text), &sealed) < 0)
            return error_refuse(err, ERROR_PRECONDITION, "a sealed audit record is damaged");
        int r =
            run_cipher(false, key, sandbox_id, ROW_OF_AUDIT, (struct span){ sealed.data, sealed.size }, &clear, err);
        if (r < 0)
            return r;
        char *json = strndup((const char *)clear.data, clear.size);
        if (!json)
            return error_no_memory(err);
        free((char *)page->records[i]);
        page->records[i] = json;
    }
    return 0;
}

int db_scrub(struct db *db, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    uint64_t is_busy = 0;
    int r = db_query_number(db, "PRAGMA wal_checkpoint(TRUNCATE)", NULL, &is_busy, err);
    return r >= 0 && is_busy ? error_set(err, -EBUSY, "another program is reading the worker's database") : r;
}
