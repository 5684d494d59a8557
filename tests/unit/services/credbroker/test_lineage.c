#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/message.h"
#include "lib/text.h"
#include "services/credbroker/admission.h"
#include "services/credbroker/lineage.h"
#include "services/credbroker/store.h"
#include "tests/unit/unit.h"

#define ADMITTED ERROR_KIND_COUNT

static char directory[32];
static struct sql *store;
static uint64_t revision;

static int open_store(void **state)
{
    (void)state;
    struct error err = { 0 };
    text_copy(directory, sizeof(directory), "/tmp/berth-lineage-XXXXXX");
    if (!mkdtemp(directory) || store_open(directory, &store, &err) < 0)
        return -1;
    return sql_run(store, "PRAGMA synchronous = OFF", NULL, &err);
}

static int remove_store(void **state)
{
    (void)state;
    sql_freep(&store);
    return fs_remove_tree(directory);
}

/* Its ID is its path prefix. */
static Bus__Grant *grant_of(Bus__Grant *grant, const char *prefix, uint32_t rate_requests)
{
    bus__grant__init(grant);
    grant->id = grant->path_prefix = prefix;
    grant->secret_id = "token";
    grant->host = "api.test";
    grant->rate_requests = rate_requests;
    grant->rate_period_ms = 3600000;
    return grant;
}

#define GRANT(prefix, rate_requests) grant_of(&(Bus__Grant){ 0 }, prefix, rate_requests)

static int send_grants(const char *tenant, const char *id, const char *parent_id, Bus__Grant *grant, bool is_deleted)
{
    struct error err = { 0 };
    Bus__GrantsRequest request = BUS__GRANTS_REQUEST__INIT;
    request.tenant = tenant;
    request.sandbox_id = id;
    request.parent_id = parent_id;
    request.revision = ++revision;
    request.grants = &grant;
    request.n_grants = grant != NULL;
    request.is_deleted = is_deleted;
    return lineage_set_grants(store, &request, &err);
}

static void hold(const char *id, const char *parent_id, Bus__Grant *grant)
{
    assert_int_equal(send_grants("acme", id, parent_id, grant, false), 0);
}

static void retire(const char *id)
{
    assert_int_equal(send_grants("acme", id, "", NULL, true), 0);
}

/* ADMITTED, or the kind of the refusal. */
static enum error_kind use(const char *id, const char *grant_id, const char *path)
{
    Bus__LeaseRequest request = BUS__LEASE_REQUEST__INIT;
    request.tenant = "acme";
    request.sandbox_id = id;
    request.grant_id = grant_id;
    request.host = "api.test";
    request.path = path;
    request.is_tls = true;

    struct error err = { 0 };
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    CLEANUP(message_freep) Bus__Grant *grant = NULL;
    assert_int_equal(sql_begin(store, &transaction, &err), 0);
    if (admission_grant(store, &request, &grant, &err) < 0)
        return err.kind;
    assert_int_equal(sql_commit(&transaction, &err), 0);
    return ADMITTED;
}

static int count_rows(void)
{
    struct error err = { 0 };
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    assert_int_equal(sql_query(store,
                               "SELECT (SELECT count(*) FROM holders) + (SELECT count(*) FROM grants) +"
                               " (SELECT count(*) FROM revocations)",
                               NULL, &rows, &err),
                     0);
    assert_int_equal(sql_next(rows, &err), 1);
    return sqlite3_column_int(rows, 0);
}

static size_t count_revocations(const char *id)
{
    static struct revocations found;
    struct error err = { 0 };
    Bus__RevocationsRequest request = BUS__REVOCATIONS_REQUEST__INIT;
    request.tenant = "acme";
    request.sandbox_id = id;
    assert_int_equal(lineage_revocations(store, &request, &found, &err), 0);
    return found.count;
}

static void a_revocation_passes_a_deleted_ancestor_and_lasts(void **state)
{
    (void)state;
    hold("root", "", GRANT("/", 0));
    hold("child", "root", GRANT("/", 0));
    hold("grandchild", "child", GRANT("/", 0));
    retire("child");
    assert_int_equal(use("child", "/", "/"), ERROR_FORBIDDEN);
    assert_int_equal(use("grandchild", "/", "/"), ADMITTED);
    assert_int_equal(count_revocations("grandchild"), 0);

    hold("root", "", NULL);
    assert_int_equal(use("grandchild", "/", "/"), ERROR_FORBIDDEN);
    assert_int_equal(count_revocations("grandchild"), 1);

    hold("root", "", GRANT("/", 0));
    hold("grandchild", "child", GRANT("/", 0));
    hold("late", "grandchild", GRANT("/", 0));
    hold("fresh", "root", GRANT("/", 0));
    assert_int_equal(use("grandchild", "/", "/"), ERROR_FORBIDDEN);
    assert_int_equal(use("late", "/", "/"), ERROR_FORBIDDEN);
    assert_int_equal(use("root", "/", "/"), ADMITTED);
    assert_int_equal(use("fresh", "/", "/"), ADMITTED);
}

static void a_revocation_goes_neither_up_nor_sideways(void **state)
{
    (void)state;
    hold("root", "", GRANT("/", 0));
    hold("left", "root", GRANT("/", 0));
    hold("right", "root", GRANT("/", 0));
    hold("left", "root", NULL);
    assert_int_equal(use("left", "/", "/"), ERROR_FORBIDDEN);
    assert_int_equal(use("right", "/", "/"), ADMITTED);
    assert_int_equal(use("root", "/", "/"), ADMITTED);
}

static void a_late_message_brings_nothing_back(void **state)
{
    (void)state;
    hold("root", "", GRANT("/", 0));
    hold("root", "", NULL);
    revision -= 2;
    hold("root", "", GRANT("/", 0));
    assert_int_equal(use("root", "/", "/"), ERROR_FORBIDDEN);
}

static void a_child_is_held_to_what_its_ancestors_have_now(void **state)
{
    (void)state;
    hold("root", "", GRANT("/", 0));
    hold("child", "root", GRANT("/", 0));
    hold("root", "", GRANT("/a", 0));
    assert_int_equal(use("child", "/", "/a"), ADMITTED);
    assert_int_equal(use("child", "/", "/b"), ERROR_FORBIDDEN);

    Bus__Grant *expired = GRANT("/a", 0);
    expired->expires_at_ms = 1;
    hold("root", "", expired);
    assert_int_equal(use("child", "/", "/a"), ERROR_FORBIDDEN);
}

static void a_family_shares_one_rate_even_without_its_root(void **state)
{
    (void)state;
    hold("root", "", GRANT("/", 4));
    hold("modest", "root", GRANT("/a", 1));
    hold("greedy", "root", GRANT("/", 1000));
    assert_int_equal(use("root", "/", "/"), ADMITTED);
    retire("root");

    assert_int_equal(use("modest", "/a", "/a"), ADMITTED);
    assert_int_equal(use("modest", "/a", "/a"), ERROR_RATE);
    assert_int_equal(use("greedy", "/", "/"), ADMITTED);
    assert_int_equal(use("greedy", "/", "/"), ADMITTED);
    assert_int_equal(use("greedy", "/", "/"), ERROR_RATE);
}

static void a_parent_must_be_the_same_tenants(void **state)
{
    (void)state;
    hold("root", "", GRANT("/", 0));
    assert_true(send_grants("rival", "child", "root", GRANT("/", 0), false) < 0);
    assert_true(send_grants("acme", "child", "child", GRANT("/", 0), false) < 0);
    assert_int_equal(send_grants("acme", "child", "root", GRANT("/", 0), false), 0);
}

static void forking_and_deleting_for_ever_takes_no_room(void **state)
{
    (void)state;
    char parent[16] = "0", child[16];
    hold(parent, "", GRANT("/", 1));
    assert_int_equal(use(parent, "/", "/"), ADMITTED);
    for (int generation = 1; generation <= 50; generation++) {
        text_format(child, sizeof(child), "%d", generation);
        hold(child, parent, GRANT("/", 1));
        retire(parent);
        text_copy(parent, sizeof(parent), child);
        assert_int_equal(count_rows(), 4);
    }
    assert_int_equal(use(child, "/", "/"), ERROR_RATE);
    retire(child);
    assert_int_equal(count_rows(), 0);
}

#define STORE_TEST(name) cmocka_unit_test_setup_teardown(name, open_store, remove_store)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_revocation_passes_a_deleted_ancestor_and_lasts),
        STORE_TEST(a_revocation_goes_neither_up_nor_sideways),
        STORE_TEST(a_late_message_brings_nothing_back),
        STORE_TEST(a_child_is_held_to_what_its_ancestors_have_now),
        STORE_TEST(a_family_shares_one_rate_even_without_its_root),
        STORE_TEST(a_parent_must_be_the_same_tenants),
        STORE_TEST(forking_and_deleting_for_ever_takes_no_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
