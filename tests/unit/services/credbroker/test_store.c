#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/message.h"
#include "services/credbroker/store.h"
#include "tests/unit/unit.h"

static int key_count(void *count, const char *hash, const Bus__ApiKey *key, struct error *err)
{
    (void)hash, (void)key, (void)err;
    ++*(int *)count;
    return 0;
}

static void a_key_has_one_tenant_for_good(void **state)
{
    (void)state;
    char directory[] = "/tmp/berth-broker-XXXXXX";
    assert_non_null(mkdtemp(directory));
    struct error err = { 0 };
    CLEANUP(sql_freep) struct sql *store = NULL;
    CLEANUP(message_freep) Bus__ApiKey *first = NULL;
    CLEANUP(message_freep) Bus__ApiKey *repeat = NULL;
    CLEANUP(message_freep) Bus__ApiKey *other = NULL;

    assert_int_equal(store_open(directory, &store, &err), 0);
    assert_int_equal(key_store_add(store, "acme", "aa", &first, &err), 0);
    sql_freep(&store);

    assert_int_equal(store_open(directory, &store, &err), 0);
    assert_int_equal(key_store_add(store, "acme", "aa", &repeat, &err), 0);
    assert_string_equal(repeat->tenant, first->tenant);
    assert_true(key_store_add(store, "rival", "aa", &other, &err) < 0);
    assert_int_equal(err.kind, ERROR_CONFLICT);
    assert_int_equal(key_store_add(store, "rival", "bb", &other, &err), 0);
    assert_string_not_equal(other->tenant, first->tenant);

    int count = 0;
    assert_int_equal(key_store_visit(store, key_count, &count, &err), 0);
    assert_int_equal(count, 2);
    assert_int_equal(fs_remove_tree(directory), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_key_has_one_tenant_for_good) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
