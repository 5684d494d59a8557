#include "services/vmm-worker/audit/ledger.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/vmm-worker/db/audit.h"

#include <string.h>
#include <sys/param.h>

/* What a seal says. */
struct ends {
    uint64_t first_seq;
    uint64_t last_seq;
    char last_hash[2 * DIGEST_BYTES + 1];
    bool is_intact;
};

/* A log with no record has no seal. */
static void parse_ends(const char *text, const char *public_key, const char *sandbox_id, struct ends *ends)
{
    *ends = (struct ends){ .first_seq = 1, .last_hash = AUDIT_FIRST_PREV_HASH, .is_intact = true };
    if (!text || !text[0])
        return;

    json_auto_t *seal = json_loads(text, 0, NULL);
    json_int_t first_seq = 1;
    json_int_t last_seq = 0;
    const char *last_hash = AUDIT_FIRST_PREV_HASH;
    const char *sealed_id = "";
    int was_intact = false;
    json_unpack(seal, "{sI sI ss ss sb}", "first_seq", &first_seq, "last_seq", &last_seq, "last_hash", &last_hash,
                "sandbox_id", &sealed_id, "intact", &was_intact);
    ends->first_seq = (uint64_t)first_seq;
    ends->last_seq = (uint64_t)last_seq;
    text_copy(ends->last_hash, sizeof(ends->last_hash), last_hash);
    /* Otherwise the next record would put the host's signature on a forged head. */
    ends->is_intact = was_intact && strcmp(sealed_id, sandbox_id) == 0 && audit_seal_is_signed(seal, public_key);
    if (was_intact && !ends->is_intact)
        log_error("%s: the seal of its audit log was altered", sandbox_id);
}

static int read_ends(const struct ledger *ledger, const char *sandbox_id, struct ends *ends, struct error *err)
{
    CLEANUP(freep) char *text = NULL;
    int r = db_get_seal(ledger->db, sandbox_id, &text, err);
    parse_ends(text, ledger->public_key, sandbox_id, ends);
    return r;
}

/* From malloc, or NULL. */
static char *sign_ends(const struct ledger *ledger, const char *sandbox_id, const struct ends *ends)
{
    json_auto_t *seal =
        json_pack("{ss sI sI ss sb}", "sandbox_id", sandbox_id, "first_seq", (json_int_t)ends->first_seq, "last_seq",
                  (json_int_t)ends->last_seq, "last_hash", ends->last_hash, "intact", ends->is_intact);
    return seal && audit_seal_sign(seal, ledger->key) == 0 ? json_dumps(seal, JSON_COMPACT) : NULL;
}

int ledger_take_over(const struct ledger *ledger, const char *sandbox_id, const char *seal, const char *public_key,
                     char **out, struct error *err)
{
    struct ends ends;
    parse_ends(seal, public_key, sandbox_id, &ends);
    *out = sign_ends(ledger, sandbox_id, &ends);
    return *out ? 0 : error_no_memory(err);
}

static int write_ends(const struct ledger *ledger, const char *sandbox_id, const struct ends *ends, struct error *err)
{
    CLEANUP(freep) char *text = sign_ends(ledger, sandbox_id, ends);
    if (!text)
        return error_no_memory(err);
    return db_put_seal(ledger->db, sandbox_id, text, err);
}

static int add_record(const struct ledger *ledger, const char *sandbox_id, json_t *fields, const char *once,
                      struct ends *ends, struct error *err)
{
    json_auto_t *record = json_pack("{sI}", "seq", (json_int_t)++ends->last_seq);
    struct digest hash;
    if (json_object_update(record, fields) < 0 ||
        json_object_update_new(record, json_pack("{ss ss}", "sandbox_id", sandbox_id, "prev_hash", ends->last_hash)) <
            0 ||
        audit_record_hash(record, &hash) < 0 || json_object_set_new(record, "hash", json_string(hash.hex)) < 0)
        return error_no_memory(err);
    CLEANUP(freep) char *text = json_dumps(record, JSON_COMPACT);
    if (!text)
        return error_no_memory(err);
    text_copy(ends->last_hash, sizeof(ends->last_hash), hash.hex);

    struct audit_row row = { ends->last_seq, json_string_value(json_object_get(record, "kind")),
                             json_string_value(json_object_get(record, "verdict")), once, text };
    return db_add_audit_row(ledger->db, sandbox_id, &row, err);
}

static int move_start(const struct ledger *ledger, const char *sandbox_id, uint64_t first_seq, struct ends *ends,
                      struct error *err)
{
    ends->first_seq = MAX(ends->first_seq, first_seq);
    return db_remove_audit_rows(ledger->db, sandbox_id, ends->first_seq, err);
}

int ledger_append(const struct ledger *ledger, const char *sandbox_id, json_t *records, const char *once,
                  struct error *err)
{
    LOCK_SCOPE(sql_lock(ledger->db->sql));
    int r = once ? db_has_audit_row(ledger->db, sandbox_id, once, err) : 0;
    if (r != 0)
        return MIN(r, 0);

    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    struct ends ends;
    r = read_ends(ledger, sandbox_id, &ends, err);
    if (r >= 0)
        r = sql_begin(ledger->db->sql, &transaction, err);
    size_t count = json_array_size(records);
    for (size_t i = 0; r >= 0 && i < count; i++)
        r = add_record(ledger, sandbox_id, json_array_get(records, i), i == count - 1 ? once : NULL, &ends, err);
    if (r >= 0 && ends.last_seq > ledger->records_max)
        r = move_start(ledger, sandbox_id, ends.last_seq - ledger->records_max + 1, &ends, err);
    if (r >= 0)
        r = write_ends(ledger, sandbox_id, &ends, err);
    return r < 0 ? r : db_commit(ledger->db, &transaction, err);
}

int ledger_branch(const struct ledger *ledger, const char *parent_id, const char *child_id, json_t *record,
                  struct error *err)
{
    LOCK_SCOPE(sql_lock(ledger->db->sql));
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    struct ends parent;
    struct ends ends;
    int r = sql_begin(ledger->db->sql, &transaction, err);
    if (r >= 0)
        r = read_ends(ledger, parent_id, &parent, err);
    if (r >= 0)
        r = db_add_audit_log(ledger->db, child_id, parent_id, err);
    if (r >= 0)
        r = read_ends(ledger, child_id, &ends, err);
    if (r < 0 || ends.last_seq > 0)
        return r;

    text_copy(ends.last_hash, sizeof(ends.last_hash), parent.last_hash);
    ends.is_intact = parent.is_intact;
    if (json_object_update_new(
            record, json_pack("{ss sI}", "parent_id", parent_id, "parent_seq", (json_int_t)parent.last_seq)) < 0)
        return error_no_memory(err);
    r = add_record(ledger, child_id, record, NULL, &ends, err);
    if (r >= 0)
        r = write_ends(ledger, child_id, &ends, err);
    return r < 0 ? r : db_commit(ledger->db, &transaction, err);
}

/* Returns 1 if it pruned a log, 0 if none needs it, or a negative errno. */
static int prune_one(const struct ledger *ledger, uint64_t stored_by_ms, struct error *err)
{
    LOCK_SCOPE(sql_lock(ledger->db->sql));
    struct sandbox_id id;
    uint64_t last_old_seq = 0;
    int r = db_find_old_audit_rows(ledger->db, stored_by_ms, &id, &last_old_seq, err);
    if (r < 0 || last_old_seq == 0)
        return r;

    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    struct ends ends;
    r = read_ends(ledger, id.text, &ends, err);
    if (r >= 0)
        r = sql_begin(ledger->db->sql, &transaction, err);
    if (r >= 0)
        r = move_start(ledger, id.text, last_old_seq + 1, &ends, err);
    if (r >= 0)
        r = write_ends(ledger, id.text, &ends, err);
    if (r >= 0)
        r = db_commit(ledger->db, &transaction, err);
    return r < 0 ? r : 1;
}

int ledger_prune(const struct ledger *ledger, uint64_t stored_by_ms, uint64_t *oldest_ms, struct error *err)
{
    int r;
    while ((r = prune_one(ledger, stored_by_ms, err)) > 0)
        ;
    LOCK_SCOPE(sql_lock(ledger->db->sql));
    return r < 0 ? r : db_prune_audit_logs(ledger->db, oldest_ms, err);
}
