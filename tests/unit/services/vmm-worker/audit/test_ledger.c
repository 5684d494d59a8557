#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/message.h"
#include "lib/text.h"
#include "services/vmm-worker/audit/key.h"
#include "services/vmm-worker/audit/ledger.h"
#include "services/vmm-worker/audit/records.h"
#include "services/vmm-worker/db/audit.h"
#include "services/vmm-worker/db/sandboxes.h"
#include "tests/unit/unit.h"

#define SANDBOX "sbx_1"
#define TENANT "ten_1"

static char directory[32];
static char public_key[AUDIT_PUBLIC_KEY_SIZE];
static struct ledger ledger;
static struct error err;

static void set_state(Bus__Sandbox__State state)
{
    Bus__Sandbox record = BUS__SANDBOX__INIT;
    record.id = SANDBOX;
    record.tenant = TENANT;
    record.state = state;
    struct db_change change = { .record = &record };
    if (state == BUS__SANDBOX__STATE__CREATING)
        change.environment = &(Bus__StoredEnvironment)BUS__STORED_ENVIRONMENT__INIT;
    assert_int_equal(db_apply(ledger.db, SANDBOX, &change, &err), 0);
}

static void append(const char *host, const char *once)
{
    Bus__AuditEvent event = BUS__AUDIT_EVENT__INIT;
    event.kind = BUS__AUDIT_EVENT__KIND__EGRESS;
    event.host = host;
    event.is_allowed = host[0] == 'a';
    json_auto_t *records = json_pack("[o]", audit_record_of_traffic(&event));
    assert_int_equal(ledger_append(&ledger, SANDBOX, records, once, &err), 0);
}

static int setup(void **state)
{
    (void)state;
    text_copy(directory, sizeof(directory), "/tmp/berth-audit-XXXXXX");
    ledger.records_max = 6;
    if (!mkdtemp(directory) || db_open(directory, &ledger.db, &err) < 0 ||
        audit_key_open(directory, &ledger.key, &err) < 0 || audit_public_key(ledger.key, public_key) < 0)
        return -1;
    text_copy(ledger.public_key, sizeof(ledger.public_key), public_key);
    set_state(BUS__SANDBOX__STATE__CREATING);
    append("a.test", NULL);
    append("b.test", NULL);
    append("a\n\xff\"é", NULL);
    append("c.test", NULL);
    return 0;
}

static int teardown(void **state)
{
    (void)state;
    db_freep(&ledger.db);
    audit_key_freep(&ledger.key);
    return fs_remove_tree(directory);
}

static Bus__AuditRequest whole_log(void)
{
    Bus__AuditRequest request = BUS__AUDIT_REQUEST__INIT;
    request.tenant = TENANT;
    request.sandbox_id = SANDBOX;
    return request;
}

/* "FIRST-LAST" for a log that verifies, or else what is wrong. */
static const char *verify(void)
{
    static char range[32];
    Bus__AuditRequest request = whole_log();
    CLEANUP(message_freep) Bus__AuditPage *page = NULL;
    if (db_list_audit(ledger.db, &request, &page, &err) < 0)
        return err.message;
    struct audit_check check = { .sandbox_id = SANDBOX };
    for (size_t i = 0; i < page->n_records; i++) {
        json_auto_t *record = json_loads(page->records[i], 0, NULL);
        if (audit_check_record(&check, record, &err) < 0)
            return err.message;
    }
    json_auto_t *seal = json_loads(page->seal, 0, NULL);
    if (audit_check_seal(&check, seal, public_key, &err) < 0)
        return err.message;
    text_format(range, sizeof(range), "%d-%d", (int)check.first_seq, (int)check.last_seq);
    return range;
}

static void tamper(const char *statement)
{
    assert_int_equal(sql_run(ledger.db->sql, statement, NULL, &err), 0);
}

static void a_log_verifies_and_ignores_repeats(void **state)
{
    (void)state;
    assert_string_equal(verify(), "1-4");
    audit_key_freep(&ledger.key);
    assert_int_equal(audit_key_open(directory, &ledger.key, &err), 0);
    append("d.test", "batch");
    append("d.test", "batch");
    assert_string_equal(verify(), "1-5");
}

static void each_kind_of_tampering_is_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "UPDATE audit_rows SET json = replace(json, 'b.test', 'x.test')", "record 2 was altered" },
        { "DELETE FROM audit_rows WHERE seq = 3", "record 3 is missing" },
        { "DELETE FROM audit_rows WHERE seq = 1", "record 1 is missing" },
        { "DELETE FROM audit_rows", "record 1 is missing" },
        { "DELETE FROM audit_rows WHERE seq = 4", "the tail was cut" },
        { "UPDATE audit_logs SET seal = replace(seal, '\"first_seq\":1', '\"first_seq\":2')", "not signed" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        tamper("BEGIN");
        tamper(cases[i][0]);
        const char *finding = verify();
        assert_contains(finding, cases[i][1]);
        tamper("ROLLBACK");
    }
}

/* Replaces the last record with a well-formed one, as someone who lacks the key can. */
static void forge_last_record(void)
{
    Bus__AuditRequest request = whole_log();
    CLEANUP(message_freep) Bus__AuditPage *page = NULL;
    assert_int_equal(db_list_audit(ledger.db, &request, &page, &err), 0);
    json_auto_t *record = json_loads(page->records[3], 0, NULL);
    struct digest hash;
    json_object_set_new(record, "host", json_string("forged.test"));
    assert_int_equal(audit_record_hash(record, &hash), 0);
    json_object_set_new(record, "hash", json_string(hash.hex));
    CLEANUP(freep) char *text = json_dumps(record, 0);
    assert_int_equal(db_add_audit_row(ledger.db, SANDBOX, &(struct audit_row){ 4, "egress", .json = text }, &err), 0);
}

static void a_recomputed_chain_is_never_signed(void **state)
{
    (void)state;
    forge_last_record();
    assert_contains(verify(), "the chain was recomputed");
    tamper("UPDATE audit_logs SET seal = json_set(seal, '$.last_hash',"
           " (SELECT json_extract(json, '$.hash') FROM audit_rows WHERE seq = 4))");
    assert_contains(verify(), "not signed");
    append("d.test", NULL);
    append("e.test", NULL);
    assert_contains(verify(), "the host found its stored seal altered");
}

static void pruning_moves_the_signed_start(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++)
        append("d.test", NULL);
    assert_string_equal(verify(), "3-8");

    uint64_t oldest_ms = 0;
    tamper("UPDATE audit_rows SET stored_at_ms = seq");
    assert_int_equal(ledger_prune(&ledger, 5, &oldest_ms, &err), 0);
    assert_int_equal(oldest_ms, 6);
    assert_string_equal(verify(), "6-8");
    assert_int_equal(ledger_prune(&ledger, 8, &oldest_ms, &err), 0);
    assert_string_equal(verify(), "0-0");
    append("e.test", NULL);

    set_state(BUS__SANDBOX__STATE__DELETED);
    assert_string_equal(verify(), "9-9");
    assert_int_equal(ledger_prune(&ledger, INT64_MAX, &oldest_ms, &err), 0);
    assert_string_equal(verify(), "no such sandbox");
}

static void an_emptied_log_waits_for_the_record_of_its_delete(void **state)
{
    (void)state;
    Bus__Operation operation = BUS__OPERATION__INIT;
    operation.id = "op_1";
    operation.sandbox_id = SANDBOX;
    operation.tenant = TENANT;
    operation.state = BUS__OPERATION__STATE__RUNNING;
    struct db_change change = { .operation = &operation, .event = BUS__EVENT__KIND__CREATED };
    assert_int_equal(db_apply(ledger.db, SANDBOX, &change, &err), 0);
    set_state(BUS__SANDBOX__STATE__DELETED);
    assert_int_equal(ledger_prune(&ledger, INT64_MAX, &(uint64_t){ 0 }, &err), 0);
    append("d.test", NULL);
    assert_string_equal(verify(), "5-5");
}

static void a_log_is_filtered_and_paged_for_its_tenant_only(void **state)
{
    (void)state;
    Bus__AuditRequest request = whole_log();
    request.verdict = "allow";
    request.limit = 1;
    CLEANUP(message_freep) Bus__AuditPage *first = NULL;
    assert_int_equal(db_list_audit(ledger.db, &request, &first, &err), 0);
    assert_true(first->n_records == 1 && first->more && first->last_seq == 1);
    request.after = first->last_seq;
    CLEANUP(message_freep) Bus__AuditPage *second = NULL;
    assert_int_equal(db_list_audit(ledger.db, &request, &second, &err), 0);
    assert_true(second->n_records == 1 && !second->more && second->last_seq == 4 && !second->finished);
    assert_contains(second->records[0], "\"seq\":3");

    request.tenant = "another tenant";
    assert_int_equal(db_list_audit(ledger.db, &request, &second, &err), -ENOENT);
}

#define LEDGER_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LEDGER_TEST(a_log_verifies_and_ignores_repeats),
        LEDGER_TEST(each_kind_of_tampering_is_named),
        LEDGER_TEST(a_recomputed_chain_is_never_signed),
        LEDGER_TEST(pruning_moves_the_signed_start),
        LEDGER_TEST(an_emptied_log_waits_for_the_record_of_its_delete),
        LEDGER_TEST(a_log_is_filtered_and_paged_for_its_tenant_only),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
