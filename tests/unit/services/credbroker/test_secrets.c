#include "lib/cleanup.h"
#include "services/credbroker/secret_store.h"
#include "services/credbroker/transit.h"
#include "tests/unit/services/credbroker/rig.h"

#define FIRST_KEY "the first key, 32 bytes in all.."
#define OTHER_KEY "another key, of the same length."

static struct error err;

enum verb { CREATE, ROTATE, DELETE };

/* Each tenant's one secret is called git. */
static int change(enum verb verb, const char *tenant, const char *change_id, const char *value)
{
    Bus__SecretContent content = BUS__SECRET_CONTENT__INIT;
    content.content_case = BUS__SECRET_CONTENT__CONTENT_VALUE;
    content.value = value;
    Bus__SecretRequest request = BUS__SECRET_REQUEST__INIT;
    request.tenant = tenant;
    request.reference = "git";
    request.change_id = change_id;
    request.content = &content;

    struct broker *broker = next_broker();
    if (verb == CREATE)
        return secret_create(&broker->keyring, &request, &err);
    CLEANUP(entry_clear) struct entry secret = { 0 };
    int r = secret_find(&broker->store, tenant, "git", &secret, &err);
    if (r < 0)
        return r;
    return verb == ROTATE ? secret_rotate(&broker->keyring, &secret, &request, &err)
                          : secret_delete(&secret, &request, &err);
}

/* 0 if the secret with that ID has the value. */
static int reveal(struct keyring *keyring, const char *tenant, const char *id, const char *value)
{
    Bus__Grant grant = BUS__GRANT__INIT;
    grant.secret = "git";
    grant.secret_id = id;
    CLEANUP(entry_clear) struct entry secret = { 0 };
    CLEANUP(secret_content_freep) Bus__SecretContent *content = NULL;
    int r = secret_reveal(keyring, tenant, &grant, &secret, &content, &err);
    if (r == 0)
        assert_string_equal(content->value, value);
    return r;
}

#define REVEAL(tenant, id, value) reveal(&next_broker()->keyring, tenant, id, value)

static int key_change(keyring_change_fn *apply, const char *tenant, const char *change_id, const char *key)
{
    Bus__EncryptionRequest request = BUS__ENCRYPTION_REQUEST__INIT;
    request.tenant = tenant;
    request.change_id = change_id;
    request.key = (ProtobufCBinaryData){ strlen(key), (uint8_t *)key };
    return apply(&next_broker()->keyring, &request, &err);
}

static struct data_key data_key_of(const char *tenant)
{
    struct data_key key = { 0 };
    assert_int_equal(keyring_data_key(&next_broker()->keyring, tenant, true, &key, &err), 0);
    return key;
}

static void a_secret_opens_only_for_its_tenant_and_key(void **state)
{
    (void)state;
    assert_int_equal(change(CREATE, "acme", "one", "hunter2"), 0);
    assert_int_equal(change(CREATE, "acme", "one", "hunter2"), 0);
    assert_true(change(CREATE, "acme", "two", "other") < 0);
    assert_int_equal(err.kind, ERROR_CONFLICT);

    CLEANUP(entry_clear) struct entry found = { 0 };
    CLEANUP(entry_clear) struct entry stolen = { 0 };
    static struct keyring stranger = { &brokers[0].store };
    assert_int_equal(secret_find(&brokers[0].store, "rival", "git", &found, &err), -ENOENT);
    assert_int_equal(secret_find(&brokers[0].store, "rival", "one", &found, &err), -ENOENT);
    assert_int_equal(REVEAL("rival", "one", ""), -ENOENT);
    assert_int_equal(reveal(&stranger, "acme", "one", ""), -EBADMSG);
    assert_int_equal(REVEAL("acme", "one", "hunter2"), 0);

    assert_int_equal(secret_find(&brokers[1].store, "acme", "one", &found, &err), 0);
    assert_int_equal(store_read(&brokers[1].store, record_key_of_secret("rival", "git"), &stolen, &err), 0);
    assert_int_equal(entry_write(&stolen, "", found.record, &err), 0);
    assert_int_equal(REVEAL("rival", "one", ""), -EBADMSG);
}

static void a_late_duplicate_undoes_nothing(void **state)
{
    (void)state;
    assert_int_equal(change(CREATE, "late", "one", "a"), 0);
    assert_int_equal(change(ROTATE, "late", "two", "b"), 0);
    assert_int_equal(change(ROTATE, "late", "three", "c"), 0);
    assert_int_equal(change(ROTATE, "late", "two", "b"), 0);
    assert_int_equal(REVEAL("late", "one", "c"), 0);

    assert_int_equal(change(DELETE, "late", "four", ""), 0);
    assert_int_equal(change(CREATE, "late", "one", "a"), 0);
    assert_int_equal(REVEAL("late", "one", ""), -ENOENT);
    assert_int_equal(change(CREATE, "late", "five", "d"), 0);
    assert_int_equal(change(DELETE, "late", "four", ""), 0);
    assert_int_equal(REVEAL("late", "one", ""), -ENOENT);
    assert_int_equal(REVEAL("late", "five", "d"), 0);

    assert_int_equal(key_change(keyring_set, "late", "set", FIRST_KEY), 0);
    assert_int_equal(key_change(keyring_restore, "late", "restore", FIRST_KEY), 0);
    assert_int_equal(key_change(keyring_withdraw, "late", "withdraw", ""), 0);
    assert_int_equal(key_change(keyring_restore, "late", "restore", FIRST_KEY), 0);
    assert_true(REVEAL("late", "five", "") < 0);
    assert_true(data_key_is_withdrawn(&err));
}

static bool opens_under_master_key(const char *tenant, const char *context)
{
    CLEANUP(entry_clear) struct entry found = { 0 };
    assert_int_equal(secret_find(&brokers[0].store, tenant, "git", &found, &err), 0);
    return seal_opens(brokers[0].keyring.masters.keys, context, span_of_field(found.record->secret->sealed));
}

static void a_tenants_key_takes_over_from_the_master_key(void **state)
{
    (void)state;
    assert_int_equal(change(CREATE, "owner", "one", "a"), 0);
    assert_false(data_key_of("owner").is_set);
    assert_true(opens_under_master_key("owner", "owner/one"));

    assert_int_equal(key_change(keyring_set, "owner", "set", FIRST_KEY), 0);
    assert_int_equal(secrets_reseal(&next_broker()->keyring, "owner", &err), 0);
    assert_false(opens_under_master_key("owner", "owner/one"));
    assert_int_equal(REVEAL("owner", "one", "a"), 0);
    assert_int_equal(change(ROTATE, "owner", "two", "b"), 0);
    assert_false(opens_under_master_key("owner", "owner/one"));
    assert_int_equal(REVEAL("owner", "one", "b"), 0);

    assert_int_equal(key_change(keyring_set, "twin", "set", FIRST_KEY), 0);
    assert_memory_not_equal(data_key_of("owner").bytes, data_key_of("twin").bytes, DATA_KEY_BYTES);
}

static void a_rotation_only_rewraps_and_a_withdrawal_leaves_no_key(void **state)
{
    (void)state;
    assert_int_equal(key_change(keyring_set, "turner", "1", FIRST_KEY), 0);
    assert_int_equal(change(CREATE, "turner", "one", "a"), 0);
    struct data_key data_key = data_key_of("turner");
    CLEANUP(entry_clear) struct entry before = { 0 };
    CLEANUP(entry_clear) struct entry after = { 0 };
    assert_int_equal(secret_find(&brokers[0].store, "turner", "git", &before, &err), 0);

    assert_int_equal(key_change(keyring_rotate, "turner", "2", OTHER_KEY), 0);
    assert_int_equal(secrets_reseal(&brokers[0].keyring, "turner", &err), 0);
    assert_memory_equal(data_key_of("turner").bytes, data_key.bytes, DATA_KEY_BYTES);
    assert_int_equal(secret_find(&brokers[1].store, "turner", "git", &after, &err), 0);
    assert_int_equal(after.revision, before.revision);

    assert_int_equal(key_change(keyring_withdraw, "turner", "3", ""), 0);
    assert_int_equal(keyring_read(&brokers[0].keyring, "turner", &after, &err), 0);
    assert_int_equal(after.record->tenant_key->credential.len, 0);
    assert_int_equal(key_change(keyring_restore, "turner", "4", FIRST_KEY), -EINVAL);
    assert_int_equal(key_change(keyring_restore, "turner", "5", OTHER_KEY), 0);
    assert_memory_equal(data_key_of("turner").bytes, data_key.bytes, DATA_KEY_BYTES);
}

static void without_a_broker_only_a_tenant_with_no_key_is_served(void **state)
{
    (void)state;
    struct data_key key = { .is_set = true };
    struct bus *bus = brokers[0].store.bus;
    assert_int_equal(key_change(keyring_set, "keyed", "set", FIRST_KEY), 0);
    assert_true(data_key_fetch(bus, "keyless", deadline_in(1), &key, &err) < 0);

    assert_int_equal(keyring_check_master(&brokers[0].keyring, false, &err), 0);
    assert_true(data_key_fetch(bus, "keyed", deadline_in(1), &key, &err) < 0);
    assert_int_equal(data_key_fetch(bus, "keyless", deadline_in(1), &key, &err), 0);
    assert_false(key.is_set);
}

static void a_vaults_names_stay_names(void **state)
{
    (void)state;
    static const struct {
        const char *field, *address, *mount, *name, *vault_namespace, *token;
    } cases[] = {
        { NULL, "https://vault.test", "transit", "berth", "", "hvs.CAES-_1" },
        { NULL, "https://198.51.100.7:8200/", "teams/a.b", "k-1_x", "admin/team", "s.x" },
        { "vault.address", "http://vault.test", "transit", "berth", "", "t" },
        { "vault.address", "https://vault.test/v1/sys", "transit", "berth", "", "t" },
        { "vault.address", "https://vault.test?", "transit", "berth", "", "t" },
        { "vault.address", "https://vault.test#", "transit", "berth", "", "t" },
        { "vault.address", "https://me@vault.test", "transit", "berth", "", "t" },
        { "vault.address", "https://vault.test:99999", "transit", "berth", "", "t" },
        { "vault.address", "https://", "transit", "berth", "", "t" },
        { "vault.mount", "https://vault.test", "", "berth", "", "t" },
        { "vault.mount", "https://vault.test", "a/../sys", "berth", "", "t" },
        { "vault.mount", "https://vault.test", "a?b", "berth", "", "t" },
        { "vault.key", "https://vault.test", "transit", "..", "", "t" },
        { "vault.key", "https://vault.test", "transit", "a/b", "", "t" },
        { "vault.namespace", "https://vault.test", "transit", "berth", "a\r\nB: c", "t" },
        { "vault.token", "https://vault.test", "transit", "berth", "", "t\r\nB: c" },
        { "vault.token", "https://vault.test", "transit", "berth", "", "" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        Bus__TransitKey key = BUS__TRANSIT_KEY__INIT;
        key.address = cases[i].address;
        key.mount = cases[i].mount;
        key.name = cases[i].name;
        key.vault_namespace = cases[i].vault_namespace;
        assert_int_equal(transit_check(&key, cases[i].token, &err), cases[i].field ? -EINVAL : 0);
        if (cases[i].field)
            assert_string_equal(error_get_detail(&err, "field"), cases[i].field);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secret_opens_only_for_its_tenant_and_key),
        cmocka_unit_test(a_late_duplicate_undoes_nothing),
        cmocka_unit_test(a_tenants_key_takes_over_from_the_master_key),
        cmocka_unit_test(a_rotation_only_rewraps_and_a_withdrawal_leaves_no_key),
        cmocka_unit_test(without_a_broker_only_a_tenant_with_no_key_is_served),
        cmocka_unit_test(a_vaults_names_stay_names),
    };
    return cmocka_run_group_tests(tests, rig_start, rig_stop);
}
