#include "lib/cleanup.h"
#include "lib/text.h"
#include "proto/scheduler.pb-c.h"
#include "services/credbroker/admission.h"
#include "services/credbroker/ownership.h"
#include "tests/unit/services/credbroker/rig.h"

#define ADMITTED ERROR_KIND_COUNT
#define DAY_MS 86400000

static unsigned test_number;
static uint64_t revision;

static int next_test(void **state)
{
    (void)state;
    test_number++;
    return 0;
}

/* Each test has sandboxes of its own. */
static struct sandbox_id id_of(const char *name)
{
    struct sandbox_id id = { "" };
    if (*name)
        text_format(id.text, sizeof(id.text), "%u-%s", test_number, name);
    return id;
}

static void give_to(const char *name, const char *host, uint64_t generation)
{
    Bus__Owner owner = BUS__OWNER__INIT;
    owner.host = host;
    owner.generation = generation;
    assert_int_equal(bucket_put(brokers[0].store.bus, BUCKET_OWNERS, id_of(name).text, &owner.base, UNREAD), 0);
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
    struct sandbox_id own = id_of(id), parent = id_of(parent_id);
    Bus__GrantsRequest request = BUS__GRANTS_REQUEST__INIT;
    request.tenant = tenant;
    request.sandbox_id = own.text;
    request.parent_id = parent.text;
    request.revision = ++revision;
    request.grants = &grant;
    request.n_grants = grant != NULL;
    request.is_deleted = is_deleted;
    return lineage_set_grants(&next_broker()->store, &request, UNREAD);
}

static void hold(const char *id, const char *parent_id, Bus__Grant *grant)
{
    give_to(id, "a", 1);
    assert_int_equal(send_grants("acme", id, parent_id, grant, false), 0);
}

static void retire(const char *id)
{
    assert_int_equal(send_grants("acme", id, "", NULL, true), 0);
}

/* ADMITTED, or the kind of the refusal. */
static enum error_kind use_on(const char *host, uint64_t generation, const char *name, const char *grant_id,
                              const char *path)
{
    struct sandbox_id id = id_of(name);
    Bus__LeaseRequest request = BUS__LEASE_REQUEST__INIT;
    request.tenant = "acme";
    request.sandbox_id = id.text;
    request.grant_id = grant_id;
    request.host = "api.test";
    request.path = path;
    request.is_tls = true;
    request.owner_host = host;
    request.generation = generation;

    struct error err = { 0 };
    struct store *store = &next_broker()->store;
    CLEANUP(admission_clear) struct admission admission = { 0 };
    if (admission_check(store, &request, &admission, &err) < 0 || admission_count(store, &admission, &err) < 0)
        return err.kind;
    return ADMITTED;
}

static enum error_kind use(const char *name, const char *grant_id, const char *path)
{
    return use_on("a", 1, name, grant_id, path);
}

static bool is_revoked(const char *name)
{
    struct sandbox_id id = id_of(name);
    CLEANUP(lineage_clear) struct lineage lineage = { 0 };
    assert_int_equal(lineage_read(&next_broker()->store, "acme", id.text, &lineage, UNREAD), 0);
    return lineage_has_revoked(&lineage, "token");
}

/* How many of this test's sandboxes each broker still knows after a collection at that time from now. */
static int count_after_collection(uint64_t later_ms)
{
    struct record_key prefix = record_key_of("holder", id_of("x").text);
    prefix.text[strlen(prefix.text) - 1] = '\0';
    assert_int_equal(lineage_collect(&brokers[0].store, clock_unix_ms() + later_ms, UNREAD), 0);
    assert_int_equal(store_catch_up(&brokers[1].store, UNREAD), 0);
    assert_int_equal(rig_count(&brokers[0], prefix.text), rig_count(&brokers[1], prefix.text));
    return rig_count(&brokers[0], prefix.text);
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
    assert_false(is_revoked("grandchild"));

    hold("root", "", NULL);
    assert_int_equal(use("grandchild", "/", "/"), ERROR_FORBIDDEN);
    assert_true(is_revoked("grandchild"));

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

static void grants_that_come_after_their_withdrawal_are_not_kept(void **state)
{
    (void)state;
    retire("root");
    hold("root", "", GRANT("/", 0));
    assert_int_equal(use("root", "/", "/"), ERROR_FORBIDDEN);
    assert_int_equal(count_after_collection(LINEAGE_GRACE_MS + 1000), 0);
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
    for (int generation = 1; generation <= 20; generation++) {
        text_format(child, sizeof(child), "%d", generation);
        hold(child, parent, GRANT("/", 1));
        retire(parent);
        text_copy(parent, sizeof(parent), child);
    }
    assert_int_equal(count_after_collection(0), 21);
    assert_int_equal(count_after_collection(DAY_MS), 3);
    assert_int_equal(use(child, "/", "/"), ERROR_RATE);
    retire(child);
    assert_int_equal(count_after_collection(DAY_MS), 0);
}

static void passing_over_an_ancestor_keeps_what_it_revoked(void **state)
{
    (void)state;
    hold("root", "", GRANT("/", 0));
    hold("middle", "root", GRANT("/", 0));
    hold("early", "middle", GRANT("/", 0));
    hold("early-child", "early", GRANT("/", 0));
    hold("middle", "root", NULL);
    hold("middle", "root", GRANT("/", 0));
    hold("late", "middle", GRANT("/", 0));
    hold("late-child", "late", GRANT("/", 0));
    retire("root");
    retire("middle");
    retire("early");
    retire("late");
    assert_int_equal(use("early-child", "/", "/"), ERROR_FORBIDDEN);
    assert_int_equal(use("late-child", "/", "/"), ADMITTED);
}

static void a_refused_request_counts_against_no_rate(void **state)
{
    (void)state;
    hold("root", "", GRANT("/", 1));
    hold("child", "root", GRANT("/", 2));
    assert_int_equal(use("child", "/", "/"), ADMITTED);
    assert_int_equal(use("child", "/", "/"), ERROR_RATE);
    hold("root", "", GRANT("/", 0));
    assert_int_equal(use("child", "/", "/"), ADMITTED);
    assert_int_equal(use("child", "/", "/"), ERROR_RATE);
}

static void *use_ten_times(void *admitted)
{
    for (int i = 0; i < 10; i++)
        *(atomic_int *)admitted += use("root", "/", "/") == ADMITTED;
    return NULL;
}

static void brokers_that_race_admit_exactly_the_rate(void **state)
{
    (void)state;
    hold("root", "", GRANT("/", 25));
    atomic_int admitted = 0;
    pthread_t threads[6];
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, use_ten_times, &admitted), 0);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(admitted, 25);
}

static void only_the_owner_at_its_generation_may_lease(void **state)
{
    (void)state;
    hold("root", "", GRANT("/", 0));
    assert_int_equal(use_on("a", 1, "root", "/", "/"), ADMITTED);
    assert_int_equal(use_on("b", 1, "root", "/", "/"), ERROR_FORBIDDEN);

    give_to("root", "b", 2);
    assert_int_equal(use_on("a", 1, "root", "/", "/"), ERROR_FORBIDDEN);
    assert_int_equal(use_on("b", 2, "root", "/", "/"), ADMITTED);

    give_to("root", "a", 3);
    assert_int_equal(use_on("a", 1, "root", "/", "/"), ERROR_FORBIDDEN);
    assert_int_equal(use_on("a", 3, "root", "/", "/"), ADMITTED);
    struct error err = { 0 };
    assert_true(ownership_check_latest(brokers[0].store.bus, id_of("root").text, 2, &err) < 0);
    assert_int_equal(err.kind, ERROR_MOVED);
    assert_int_equal(ownership_check_latest(brokers[0].store.bus, id_of("root").text, 3, &err), 0);

    give_to("root", "", 4);
    assert_int_equal(use_on("", 4, "root", "/", "/"), ERROR_FORBIDDEN);
}

static void a_revocation_outlives_the_bus(void **state)
{
    (void)state;
    hold("root", "", GRANT("/", 0));
    hold("child", "root", GRANT("/", 0));
    hold("root", "", NULL);
    hold("root", "", GRANT("/", 0));
    for (size_t i = 0; i < ARRAY_SIZE(brokers); i++)
        assert_int_equal(store_catch_up(&brokers[i].store, UNREAD), 0);
    rig_wipe_bus();
    give_to("root", "a", 1);
    give_to("child", "a", 1);
    assert_int_equal(use("child", "/", "/"), ERROR_FORBIDDEN);
    assert_int_equal(use("root", "/", "/"), ADMITTED);
}

#define STORE_TEST(name) cmocka_unit_test_setup(name, next_test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_revocation_passes_a_deleted_ancestor_and_lasts),
        STORE_TEST(a_revocation_goes_neither_up_nor_sideways),
        STORE_TEST(a_late_message_brings_nothing_back),
        STORE_TEST(grants_that_come_after_their_withdrawal_are_not_kept),
        STORE_TEST(a_child_is_held_to_what_its_ancestors_have_now),
        STORE_TEST(a_family_shares_one_rate_even_without_its_root),
        STORE_TEST(a_parent_must_be_the_same_tenants),
        STORE_TEST(forking_and_deleting_for_ever_takes_no_room),
        STORE_TEST(passing_over_an_ancestor_keeps_what_it_revoked),
        STORE_TEST(a_refused_request_counts_against_no_rate),
        STORE_TEST(brokers_that_race_admit_exactly_the_rate),
        STORE_TEST(only_the_owner_at_its_generation_may_lease),
        STORE_TEST(a_revocation_outlives_the_bus),
    };
    return cmocka_run_group_tests(tests, rig_start, rig_stop);
}
