#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/message.h"
#include "services/credbroker/store.h"
#include "services/credbroker/vault.h"
#include "tests/unit/unit.h"

static void a_secret_opens_only_for_its_tenant_and_key(void **state)
{
    (void)state;
    char directory[] = "/tmp/berth-vault-XXXXXX";
    assert_non_null(mkdtemp(directory));
    struct error err = { 0 };
    struct master_key key;
    CLEANUP(sql_freep) struct sql *store = NULL;
    CLEANUP(message_freep) Bus__ApiKey *acme = NULL;
    CLEANUP(message_freep) Bus__ApiKey *rival = NULL;
    assert_int_equal(store_open(directory, &store, &err), 0);
    assert_int_equal(master_key_ensure(directory, &key, &err), 0);
    assert_int_equal(key_store_add(store, "acme", "aa", &acme, &err), 0);
    assert_int_equal(key_store_add(store, "rival", "bb", &rival, &err), 0);

    Bus__SecretContent content = BUS__SECRET_CONTENT__INIT;
    content.content_case = BUS__SECRET_CONTENT__CONTENT_VALUE;
    content.value = "hunter2";
    Bus__SecretRequest request = BUS__SECRET_REQUEST__INIT;
    request.tenant = acme->tenant;
    request.reference = "git";
    request.change_id = "one";
    request.content = &content;
    assert_int_equal(vault_create(store, &key, &request, &err), 0);
    assert_int_equal(vault_create(store, &key, &request, &err), 0);
    request.change_id = "two";
    assert_true(vault_create(store, &key, &request, &err) < 0);
    assert_int_equal(err.kind, ERROR_CONFLICT);

    Bus__Secret *found = NULL;
    CLEANUP(secret_content_freep) Bus__SecretContent *revealed = NULL;
    uint64_t version;
    assert_int_equal(vault_find(store, rival->tenant, "git", &found, &err), -ENOENT);
    assert_int_equal(vault_find(store, rival->tenant, "one", &found, &err), -ENOENT);
    assert_int_equal(vault_reveal(store, &key, rival->tenant, "one", &revealed, &version, &err), -ENOENT);
    assert_int_equal(vault_reveal(store, &(struct master_key){ 0 }, acme->tenant, "one", &revealed, &version, &err),
                     -EBADMSG);
    assert_int_equal(master_key_ensure(directory, &key, &err), 0);
    assert_int_equal(vault_reveal(store, &key, acme->tenant, "one", &revealed, &version, &err), 0);
    assert_string_equal(revealed->value, "hunter2");

    assert_int_equal(sql_run(store, "UPDATE secrets SET tenant = ?", SQL_ARGS(SQL_TEXT(rival->tenant)), &err), 0);
    assert_int_equal(vault_reveal(store, &key, rival->tenant, "one", &revealed, &version, &err), -EBADMSG);
    assert_int_equal(fs_remove_tree(directory), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_secret_opens_only_for_its_tenant_and_key) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
