/* A sandbox's rows, on their way from one database to another, and under a key. */
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "services/vmm-worker/audit/key.h"
#include "services/vmm-worker/audit/ledger.h"
#include "services/vmm-worker/db/audit.h"
#include "services/vmm-worker/db/dossier.h"
#include "services/vmm-worker/db/sandboxes.h"
#include "services/vmm-worker/db/sealed.h"
#include "services/vmm-worker/db/sessions.h"
#include "services/vmm-worker/move/note.h"
#include "services/vmm-worker/network/policy.h"
#include "tests/unit/unit.h"

#include <string.h>

#define SANDBOX "sbx_1"
#define TENANT "ten_1"
#define MARKER "what the tenant typed"
#define RECORD_COUNT 300

static struct host {
    char directory[32];
    struct ledger ledger;
} here, there;

static const struct data_key key = { true, { 1 } }, other_key = { true, { 2 } };
static Bus__Sandbox record;
static struct error err;

#define MUST(call)                                                                                                     \
    do {                                                                                                               \
        if ((call) < 0)                                                                                                \
            fail_msg("%s", err.message);                                                                               \
    } while (0)

static void host_open(struct host *host)
{
    text_copy(host->directory, sizeof(host->directory), "/tmp/berth-rows-XXXXXX");
    assert_non_null(mkdtemp(host->directory));
    host->ledger.records_max = 1000;
    MUST(db_open(host->directory, &host->ledger.db, &err));
    MUST(audit_key_open(host->directory, &host->ledger.key, &err));
    MUST(audit_public_key(host->ledger.key, host->ledger.public_key));
}

static void audit_command(struct host *host)
{
    json_auto_t *records = json_pack("[{ss ss}]", "kind", "exec", "command", MARKER);
    MUST(ledger_append(&host->ledger, SANDBOX, records, NULL, &err));
}

static void add_session(const char *id)
{
    Guest__Command command = GUEST__COMMAND__INIT;
    command.cwd = MARKER;
    Bus__Session session = BUS__SESSION__INIT;
    session.id = id;
    session.sandbox_id = SANDBOX;
    session.state = BUS__SESSION__STATE__OPEN;
    session.expires_at_ms = INT64_MAX;
    session.command = &command;
    MUST(db_add_session(here.ledger.db, &(struct stored_session){ .session = &session }, &err));
}

static int setup(void **state)
{
    (void)state;
    host_open(&here);
    host_open(&there);
    bus__sandbox__init(&record);
    record.id = SANDBOX;
    record.tenant = TENANT;

    Guest__Variable variable = GUEST__VARIABLE__INIT;
    variable.value = MARKER;
    Bus__StoredEnvironment environment = BUS__STORED_ENVIRONMENT__INIT;
    environment.variables = &(Guest__Variable *){ &variable };
    environment.n_variables = 1;
    Bus__Operation queued = BUS__OPERATION__INIT;
    queued.id = "op_1";
    queued.sandbox_id = SANDBOX;
    CLEANUP(message_freep) Bus__StoredNetwork *network = network_succeed(NULL, NULL);
    struct db_change change = {
        .record = &record, .environment = &environment, .network = network, .operation = &queued
    };
    MUST(db_apply(here.ledger.db, SANDBOX, &change, &err));
    add_session("proc_1");
    add_session("proc_2");
    for (int i = 0; i < RECORD_COUNT; i++)
        audit_command(&here);
    return 0;
}

static int host_close(struct host *host)
{
    db_freep(&host->ledger.db);
    audit_key_freep(&host->ledger.key);
    return fs_remove_tree(host->directory);
}

static int teardown(void **state)
{
    (void)state;
    return host_close(&here) | host_close(&there);
}

static void write_note(const char *disk, struct buffer *out)
{
    CLEANUP(message_freep) Bus__Dossier *rows = NULL;
    MUST(db_export_dossier(here.ledger.db, SANDBOX, true, &rows, &err));
    Bus__StoredFacts facts = BUS__STORED_FACTS__INIT;
    facts.disk = facts.uploaded_disk = disk;
    Bus__Dossier dossier = *rows;
    dossier.facts = &facts;
    MUST(note_write(&dossier, out, &err));
}

static void carry(bool is_rewound, const char *signer)
{
    CLEANUP(buffer_clear) struct buffer note = { 0 };
    CLEANUP(message_freep) Bus__Dossier *read = NULL;
    CLEANUP(freep) char *seal = NULL;
    write_note("disk_1", &note);
    MUST(note_read((struct span){ note.data, note.size }, SANDBOX, &read, &err));
    MUST(ledger_take_over(&there.ledger, SANDBOX, read->audit_seal, signer, &seal, &err));
    Bus__Dossier dossier = *read;
    dossier.audit_seal = seal;
    struct db_change change = { .record = &record, .dossier = &dossier, .is_rewound = is_rewound };
    MUST(db_apply(there.ledger.db, SANDBOX, &change, &err));
}

static uint64_t number(const struct host *host, const char *query)
{
    uint64_t value = 0;
    MUST(db_query_number(host->ledger.db, query, NULL, &value, &err));
    return value;
}

/* How many records the log has, or a negative errno if it does not verify. */
static int verify_log(const struct host *host, const struct data_key *with)
{
    Bus__AuditRequest request = BUS__AUDIT_REQUEST__INIT;
    request.tenant = TENANT;
    request.sandbox_id = SANDBOX;
    CLEANUP(message_freep) Bus__AuditPage *page = NULL;
    MUST(db_list_audit(host->ledger.db, &request, &page, &err));
    int r = audit_page_unseal(page, SANDBOX, with, &err);
    struct audit_check check = { .sandbox_id = SANDBOX };
    for (size_t i = 0; r >= 0 && i < page->n_records; i++) {
        json_auto_t *json = json_loads(page->records[i], 0, NULL);
        r = audit_check_record(&check, json, &err);
    }
    json_auto_t *seal = json_loads(page->seal, 0, NULL);
    if (r >= 0)
        r = audit_check_seal(&check, seal, host->ledger.public_key, &err);
    return r < 0 ? r : (int)check.count;
}

static void assert_clear_rows(const struct host *host)
{
    CLEANUP(message_freep) Bus__StoredEnvironment *environment = NULL;
    CLEANUP(stored_session_clear) struct stored_session stored = { 0 };
    MUST(db_get_environment(host->ledger.db, SANDBOX, &environment, &err));
    MUST(db_get_session(host->ledger.db, SANDBOX, "proc_2", &stored, &err));
    assert_string_equal(environment->variables[0]->value, MARKER);
    assert_string_equal(stored.session->command->cwd, MARKER);
}

static bool file_has_marker(const struct host *host, const char *name)
{
    char path[PATH_MAX];
    CLEANUP(freep) char *bytes = NULL;
    size_t size = 0;
    text_format(path, sizeof(path), "%s/%s", host->directory, name);
    MUST(fs_read(path, 1 << 26, &bytes, &size));
    return memmem(bytes, size, MARKER, strlen(MARKER));
}

static bool has_marker(const struct host *host)
{
    return file_has_marker(host, "worker.db") || file_has_marker(host, "worker.db-wal");
}

static void a_move_takes_every_row_and_the_chain_goes_on_under_the_new_key(void **state)
{
    (void)state;
    carry(false, here.ledger.public_key);
    audit_command(&there);
    assert_int_equal(verify_log(&there, &key), RECORD_COUNT + 1);
    assert_clear_rows(&there);
    assert_int_equal(number(&there, "SELECT count(*) FROM operations JOIN events ON operation_id = id"), 1);
    assert_int_equal(number(&there, "SELECT last_event FROM sandboxes"), 1);

    MUST(sql_run(here.ledger.db->sql, "DELETE FROM outbox", NULL, &err));
    MUST(db_forget_sandbox(here.ledger.db, SANDBOX, 0, &err));
    MUST(db_scrub(here.ledger.db, &err));
    assert_false(has_marker(&here));
    assert_int_equal(number(&here, "SELECT count(*) FROM (SELECT 1 FROM outbox UNION ALL SELECT 1 FROM operations)"),
                     0);
}

static void a_recovery_takes_no_session_or_queued_operation(void **state)
{
    (void)state;
    carry(true, here.ledger.public_key);
    assert_int_equal(verify_log(&there, &key), RECORD_COUNT);
    assert_int_equal(number(&there, "SELECT count(*) FROM (SELECT id FROM sessions UNION SELECT id FROM operations)"),
                     0);
    assert_true(number(&there, "SELECT last_event FROM sandboxes") > 1000);
}

static void a_seal_that_its_host_did_not_sign_is_not_vouched_for(void **state)
{
    (void)state;
    carry(false, there.ledger.public_key);
    assert_true(verify_log(&there, &key) < 0);
    assert_non_null(strstr(err.message, "altered"));
}

static void sealed_rows_leave_no_trace_travel_and_open_only_with_their_key(void **state)
{
    (void)state;
    assert_true(has_marker(&here));
    MUST(db_seal_audit(here.ledger.db, SANDBOX, &key, &err));
    MUST(db_apply(here.ledger.db, SANDBOX, &(struct db_change){ .seals_with = &key }, &err));
    MUST(db_scrub(here.ledger.db, &err));
    assert_false(has_marker(&here));
    carry(false, here.ledger.public_key);
    assert_false(has_marker(&there));

    assert_true(verify_log(&there, &other_key) < 0);
    assert_true(db_apply(there.ledger.db, SANDBOX, &(struct db_change){ .unseals_with = &other_key }, &err) < 0);
    assert_int_equal(err.kind, ERROR_PRECONDITION);
    MUST(db_apply(there.ledger.db, SANDBOX, &(struct db_change){ .unseals_with = &key }, &err));
    assert_clear_rows(&there);
    assert_int_equal(verify_log(&there, &key), RECORD_COUNT);
}

static void a_note_that_is_cut_or_anothers_or_names_a_path_is_refused(void **state)
{
    (void)state;
    CLEANUP(buffer_clear) struct buffer whole = { 0 };
    CLEANUP(buffer_clear) struct buffer straying = { 0 };
    Bus__Dossier *dossier = NULL;
    write_note("disk_1", &whole);
    write_note("../disk_1", &straying);
    assert_true(note_read((struct span){ whole.data, whole.size - 1 }, SANDBOX, &dossier, &err) < 0);
    assert_true(note_read((struct span){ straying.data, straying.size }, SANDBOX, &dossier, &err) < 0);
    assert_true(note_read((struct span){ whole.data, whole.size }, "sbx_2", &dossier, &err) < 0);
    assert_non_null(strstr(err.message, "another sandbox"));
}

#define ROWS_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ROWS_TEST(a_move_takes_every_row_and_the_chain_goes_on_under_the_new_key),
        ROWS_TEST(a_recovery_takes_no_session_or_queued_operation),
        ROWS_TEST(a_seal_that_its_host_did_not_sign_is_not_vouched_for),
        ROWS_TEST(sealed_rows_leave_no_trace_travel_and_open_only_with_their_key),
        ROWS_TEST(a_note_that_is_cut_or_anothers_or_names_a_path_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
