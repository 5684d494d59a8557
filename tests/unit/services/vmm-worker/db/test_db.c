#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "services/vmm-worker/db/copies.h"
#include "services/vmm-worker/db/history.h"
#include "services/vmm-worker/db/sandboxes.h"
#include "services/vmm-worker/db/sessions.h"
#include "tests/unit/unit.h"

#define SANDBOX "sbx_1"
#define TENANT "ten_1"
#define SECRET "a value from env"

static char directory[32];
static struct db *db;
static struct error err;

static void apply(struct db_change change)
{
    if (db_apply(db, SANDBOX, &change, &err) < 0)
        fail_msg("%s", err.message);
}

static Bus__Sandbox sandbox_in(Bus__Sandbox__State state)
{
    Bus__Sandbox record = BUS__SANDBOX__INIT;
    record.id = SANDBOX;
    record.tenant = TENANT;
    record.host = "host";
    record.state = state;
    return record;
}

static void set_state(Bus__Sandbox__State state)
{
    Bus__Sandbox record = sandbox_in(state);
    apply((struct db_change){ .record = &record });
}

/* It ends at that time, unless that is 0. */
static void add_operation(const char *id, uint64_t ended_at_ms)
{
    Bus__Operation operation = BUS__OPERATION__INIT;
    operation.id = id;
    operation.tenant = TENANT;
    operation.sandbox_id = SANDBOX;
    apply((struct db_change){ .operation = &operation, .event = BUS__EVENT__KIND__CREATED });
    if (!ended_at_ms)
        return;
    operation.state = BUS__OPERATION__STATE__SUCCEEDED;
    operation.completed_at_ms = ended_at_ms;
    apply((struct db_change){ .operation = &operation, .event = BUS__EVENT__KIND__COMPLETED });
}

static uint64_t number(const char *query)
{
    uint64_t value = 0;
    assert_int_equal(db_query_number(db, query, NULL, &value, &err), 0);
    return value;
}

static int setup(void **state)
{
    (void)state;
    text_copy(directory, sizeof(directory), "/tmp/berth-db-XXXXXX");
    if (!mkdtemp(directory) || db_open(directory, &db, &err) < 0)
        return -1;

    Guest__Variable variable = GUEST__VARIABLE__INIT;
    variable.name = "KEY";
    variable.value = SECRET;
    Bus__StoredEnvironment environment = BUS__STORED_ENVIRONMENT__INIT;
    environment.variables = &(Guest__Variable *){ &variable };
    environment.n_variables = 1;
    Bus__Sandbox record = sandbox_in(BUS__SANDBOX__STATE__CREATING);
    apply((struct db_change){ .record = &record, .environment = &environment });
    return 0;
}

static int teardown(void **state)
{
    (void)state;
    db_freep(&db);
    return fs_remove_tree(directory);
}

static int keep_facts(void *kept, const Bus__Sandbox *record, const struct facts *facts, struct error *unused)
{
    (void)unused;
    assert_string_equal(record->id, SANDBOX);
    *(struct facts *)kept = *facts;
    return 0;
}

static int append_id(void *ids, const Bus__Operation *operation, struct error *unused)
{
    (void)unused;
    return text_copy(strchr(ids, '\0'), 8, operation->id);
}

static void facts_and_queues_are_there_after_reopening(void **state)
{
    (void)state;
    static const struct facts facts = { { 7, { 2, 256, 900 }, { "disk" }, { "image" }, { "kernel" } },
                                        { "last" },
                                        true,
                                        true,
                                        true,
                                        3,
                                        .failure_message = "message" };
    apply((struct db_change){ .facts = &facts });
    add_operation("c", 0);
    add_operation("b", 5);
    add_operation("a", 0);
    assert_int_equal(db_sync(db, &err), 0);
    db_freep(&db);
    assert_int_equal(db_open(directory, &db, &err), 0);

    struct facts found = { 0 };
    char unended[16] = "";
    CLEANUP(message_freep) Bus__StoredEnvironment *environment = NULL;
    assert_int_equal(db_list_sandboxes(db, keep_facts, &found, &err), 0);
    assert_memory_equal(&found.place, &facts.place, sizeof(facts.place));
    assert_true(found.has_vm && found.is_paused && found.is_saved && found.epoch == 3);
    assert_string_equal(found.failure_message, "message");
    assert_int_equal(db_list_unended(db, append_id, unended, &err), 0);
    assert_string_equal(unended, "ca");
    assert_int_equal(db_get_environment(db, SANDBOX, &environment, &err), 0);
    assert_string_equal(environment->variables[0]->value, SECRET);
}

static void a_change_that_fails_leaves_nothing(void **state)
{
    (void)state;
    add_operation("op", 0);
    Bus__Sandbox deleted = sandbox_in(BUS__SANDBOX__STATE__DELETED);
    CLEANUP(message_freep) Bus__Operation *duplicate = NULL;
    assert_int_equal(db_get_operation(db, "another tenant", "op", &duplicate, &err), -ENOENT);
    assert_int_equal(db_get_operation(db, TENANT, "op", &duplicate, &err), 0);

    assert_true(db_apply(db, SANDBOX, &(struct db_change){ .record = &deleted, .operation = duplicate }, &err) < 0);
    assert_int_equal(number("SELECT count(*) FROM sandboxes"), 1);
    assert_int_equal(number("SELECT count(*) FROM outbox WHERE value IS NULL"), 0);
}

static void the_outbox_keeps_the_latest_and_puts_operations_last(void **state)
{
    (void)state;
    add_operation("op", 5);
    set_state(BUS__SANDBOX__STATE__RUNNING);
    CLEANUP(copies_clear) struct copies first = { 0 };
    assert_int_equal(db_read_outbox(db, &first, &err), 0);
    assert_int_equal(first.count, 2);
    assert_int_equal(first.items[0].bucket, BUCKET_SANDBOXES);
    assert_int_equal(first.items[1].bucket, BUCKET_OPERATIONS);
    assert_null(memmem(first.items[0].value.data, first.items[0].value.len, SECRET, strlen(SECRET)));

    /* What comes while those are being published is kept. */
    set_state(BUS__SANDBOX__STATE__DELETED);
    CLEANUP(copies_clear) struct copies second = { 0 };
    assert_int_equal(db_clear_outbox(db, &first, &err), 0);
    assert_int_equal(db_read_outbox(db, &second, &err), 0);
    assert_int_equal(second.count, 2);
    assert_int_equal(second.items[1].bucket, BUCKET_OWNERS);
    assert_null(second.items[0].value.data);
    assert_null(second.items[1].value.data);
    assert_int_equal(number("SELECT count(*) FROM environments"), 0);
}

static void a_copy_is_requeued_as_it_is_by_then(void **state)
{
    (void)state;
    add_operation("op", 5);
    CLEANUP(copies_clear) struct copies listed = { 0 };
    assert_int_equal(db_list_copies(db, BUCKET_OWNERS, "", &listed, &err), 0);
    assert_int_equal(listed.count, 1);
    assert_non_null(listed.items[0].value.data);

    set_state(BUS__SANDBOX__STATE__DELETED);
    number("DELETE FROM outbox");
    assert_int_equal(db_requeue_copy(db, &listed.items[0], &err), 0);
    assert_int_equal(number("SELECT count(*) FROM outbox WHERE value IS NULL"), 1);
}

/* "FIRST-LAST" of the page's sequences, and "!" if it is the last. */
static const char *events(const char *tenant, const char *operation_id, uint64_t after, uint32_t limit)
{
    static char text[32];
    Bus__EventsRequest request = BUS__EVENTS_REQUEST__INIT;
    request.tenant = tenant;
    request.sandbox_id = SANDBOX;
    request.operation_id = operation_id;
    request.after = after;
    request.limit = limit;
    CLEANUP(message_freep) Bus__Events *page = NULL;
    if (db_list_events(db, &request, &page, &err) < 0)
        return err.message;
    if (!page->n_events)
        return page->finished ? "!" : "";
    text_format(text, sizeof(text), "%d-%d%s", (int)page->events[0]->sequence,
                (int)page->events[page->n_events - 1]->sequence, page->finished ? "!" : "");
    return text;
}

static void events_are_paged_and_outlive_their_sandbox(void **state)
{
    (void)state;
    add_operation("a", 5);
    add_operation("b", 6);
    assert_string_equal(events(TENANT, "", 0, 0), "1-4");
    assert_string_equal(events(TENANT, "b", 0, 1), "3-3");
    assert_string_equal(events(TENANT, "b", 3, 1), "4-4!");
    assert_string_equal(events(TENANT, "", UINT64_MAX, 0), "");
    assert_string_equal(events("another tenant", "", 0, 0), "no such sandbox");
    assert_string_equal(events(TENANT, "c", 0, 0), "no such operation");

    set_state(BUS__SANDBOX__STATE__DELETED);
    add_operation("c", 7);
    assert_string_equal(events(TENANT, "", 2, 0), "3-6!");
}

static void history_is_pruned_and_sequences_still_rise(void **state)
{
    (void)state;
    uint64_t oldest_ms;
    add_operation("a", 5);
    add_operation("b", 9);
    assert_int_equal(db_prune_history(db, 5, &oldest_ms, &err), 0);
    assert_int_equal(oldest_ms, 9);
    assert_string_equal(events(TENANT, "", 0, 0), "3-4");
    assert_int_equal(db_prune_history(db, 9, &oldest_ms, &err), 0);
    assert_int_equal(oldest_ms, 0);

    add_operation("unended", 0);
    assert_int_equal(db_prune_history(db, INT64_MAX, &oldest_ms, &err), 0);
    assert_string_equal(events(TENANT, "", 0, 0), "5-5");

    for (uint64_t i = 1; i <= ENDED_OPERATIONS_MAX + 10; i++)
        add_operation(operation_id_new().text, i);
    assert_int_equal(number("SELECT min(ended_at_ms) FROM operations"), 11);
    assert_int_equal(number("SELECT count(*) FROM events"), 2 * ENDED_OPERATIONS_MAX + 1);
}

static uint64_t token_expires_at_ms = INT64_MAX;

static int add_session(const char *id, Bus__Session__Kind kind, Bus__Session__State state, uint64_t expires_at_ms)
{
    Bus__Session session = BUS__SESSION__INIT;
    session.id = id;
    session.sandbox_id = SANDBOX;
    session.kind = kind;
    session.state = state;
    session.created_at_ms = 1;
    session.expires_at_ms = expires_at_ms;
    session.command = &(Guest__Command)GUEST__COMMAND__INIT;
    session.token_expires_at_ms = token_expires_at_ms;
    return db_add_session(db, &(struct stored_session){ &session }, &err);
}

/* -1 if it is not found. */
static int session_state(const char *id)
{
    CLEANUP(stored_session_clear) struct stored_session stored = { 0 };
    return db_get_session(db, SANDBOX, id, &stored, &err) < 0 ? -1 : (int)stored.session->state;
}

static void sessions_are_listed_closed_and_expired(void **state)
{
    (void)state;
    assert_int_equal(add_session("a", BUS__SESSION__KIND__PROCESS, BUS__SESSION__STATE__OPEN, INT64_MAX), 0);
    assert_int_equal(add_session("b", BUS__SESSION__KIND__PROCESS, BUS__SESSION__STATE__PENDING, INT64_MAX), 0);
    assert_int_equal(add_session("c", BUS__SESSION__KIND__PORT, BUS__SESSION__STATE__OPEN, INT64_MAX), 0);
    assert_int_equal(add_session("d", BUS__SESSION__KIND__PROCESS, BUS__SESSION__STATE__OPEN, 2), 0);

    Bus__SessionListRequest request = BUS__SESSION_LIST_REQUEST__INIT;
    request.target = &(Bus__Target)BUS__TARGET__INIT;
    request.target->sandbox_id = SANDBOX;
    request.kinds = &(Bus__Session__Kind){ BUS__SESSION__KIND__PROCESS };
    request.n_kinds = request.limit = 1;
    CLEANUP(message_freep) Bus__Sessions *first = NULL;
    assert_int_equal(db_list_sessions(db, &request, &first, &err), 0);
    assert_true(first->n_sessions == 1 && first->more && !first->sessions[0]->command);
    assert_string_equal(first->sessions[0]->id, "b");
    request.before_created_at_ms = 1;
    request.before_id = "b";
    CLEANUP(message_freep) Bus__Sessions *second = NULL;
    assert_int_equal(db_list_sessions(db, &request, &second, &err), 0);
    assert_true(second->n_sessions == 1 && !second->more);
    assert_string_equal(second->sessions[0]->id, "a");

    apply((struct db_change){ .closes_sessions = true });
    assert_int_equal(session_state("a"), BUS__SESSION__STATE__CLOSED);
    assert_int_equal(session_state("b"), BUS__SESSION__STATE__PENDING);
    assert_int_equal(session_state("c"), BUS__SESSION__STATE__OPEN);
    assert_int_equal(session_state("d"), -1);
    uint64_t next_ms;
    assert_int_equal(db_prune_sessions(db, &next_ms, &err), 0);
    assert_int_equal(number("SELECT count(*) FROM sessions"), 3);
}

static void only_ended_and_abandoned_sessions_make_room(void **state)
{
    (void)state;
    assert_int_equal(add_session("ended", BUS__SESSION__KIND__PROCESS, BUS__SESSION__STATE__CLOSED, INT64_MAX), 0);
    token_expires_at_ms = 1;
    assert_int_equal(add_session("abandoned", BUS__SESSION__KIND__PROCESS, BUS__SESSION__STATE__OPEN, INT64_MAX), 0);
    token_expires_at_ms = INT64_MAX;
    for (int i = 0; i < SESSIONS_MAX; i++)
        assert_int_equal(add_session(session_id_new("proc_").text, BUS__SESSION__KIND__PROCESS,
                                     BUS__SESSION__STATE__OPEN, INT64_MAX),
                         0);
    assert_int_equal(session_state("ended"), -1);
    assert_int_equal(session_state("abandoned"), -1);
    assert_true(add_session("extra", BUS__SESSION__KIND__PROCESS, BUS__SESSION__STATE__OPEN, INT64_MAX) < 0);
    assert_int_equal(err.kind, ERROR_QUOTA);
}

#define DB_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        DB_TEST(facts_and_queues_are_there_after_reopening),
        DB_TEST(a_change_that_fails_leaves_nothing),
        DB_TEST(the_outbox_keeps_the_latest_and_puts_operations_last),
        DB_TEST(a_copy_is_requeued_as_it_is_by_then),
        DB_TEST(events_are_paged_and_outlive_their_sandbox),
        DB_TEST(history_is_pruned_and_sequences_still_rise),
        DB_TEST(sessions_are_listed_closed_and_expired),
        DB_TEST(only_ended_and_abandoned_sessions_make_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
