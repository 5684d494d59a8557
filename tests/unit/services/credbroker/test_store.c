#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/text.h"
#include "services/credbroker/copies.h"
#include "services/credbroker/keys.h"
#include "services/credbroker/lineage.h"
#include "services/credbroker/secret_store.h"
#include "services/credbroker/upgrade.h"
#include "tests/unit/services/credbroker/rig.h"

static int add(const char *tenant_name, const char *key, bool is_operator, struct entry *out, struct error *err)
{
    struct digest hash = digest_of(key, strlen(key));
    Bus__KeyAddRequest request = BUS__KEY_ADD_REQUEST__INIT;
    request.tenant_name = tenant_name;
    request.key_hash = (ProtobufCBinaryData){ sizeof(hash.bytes), hash.bytes };
    request.is_operator = is_operator;
    return key_add(&next_broker()->store, &request, out, err);
}

/* As an API reads it: 1 for the operator's, 0 for another, or a negative errno. */
static int look_up(const char *key)
{
    CLEANUP(message_freep) Bus__ApiKey *found = NULL;
    int r = bucket_get(brokers[0].store.bus, BUCKET_KEYS, digest_of(key, strlen(key)).hex, &bus__api_key__descriptor,
                       &found, NULL, UNREAD);
    return r < 0 ? r : found->is_operator;
}

static void a_key_has_one_tenant_for_good(void **state)
{
    (void)state;
    struct error err = { 0 };
    CLEANUP(entry_clear) struct entry first = { 0 };
    CLEANUP(entry_clear) struct entry other = { 0 };
    assert_int_equal(add("acme", "aa", false, &first, &err), 0);
    assert_int_equal(add("acme", "aa", false, &other, &err), 0);
    assert_string_equal(other.record->tenant, first.record->tenant);
    assert_true(add("rival", "aa", false, &other, &err) < 0);
    assert_int_equal(err.kind, ERROR_CONFLICT);
    assert_int_equal(add("rival", "bb", false, &other, &err), 0);
    assert_string_not_equal(other.record->tenant, first.record->tenant);

    assert_int_equal(look_up("aa"), 0);
    assert_int_equal(add("acme", "aa", true, &other, &err), 0);
    assert_int_equal(add("acme", "aa", false, &other, &err), 0);
    assert_int_equal(look_up("aa"), 1);
}

static int name_append(const struct entry *entry, void *suffix, struct error *err)
{
    char name[128];
    bool is_there = entry->record->body_case == BUS__RECORD__BODY_NAMING;
    text_format(name, sizeof(name), "%s%s", is_there ? entry->record->naming->name : "", (const char *)suffix);
    Bus__Tenant tenant = BUS__TENANT__INIT;
    tenant.name = name;
    Bus__Record next = BUS__RECORD__INIT;
    next.body_case = BUS__RECORD__BODY_NAMING;
    next.naming = &tenant;
    return entry_write(entry, suffix, &next, err);
}

static void append(struct broker *broker, const char *id, const char *suffix, store_change_fn *change)
{
    assert_int_equal(store_change(&broker->store, record_key_of("tenant", id), suffix, change, (void *)suffix, UNREAD),
                     0);
}

static void assert_named(struct broker *broker, const char *id, const char *name)
{
    CLEANUP(entry_clear) struct entry entry = { 0 };
    assert_int_equal(store_read(&broker->store, record_key_of("tenant", id), &entry, UNREAD), 0);
    assert_int_equal(entry.record->body_case, BUS__RECORD__BODY_NAMING);
    assert_string_equal(entry.record->naming->name, name);
}

/* The other broker writes between this one's read and its write. Its repeats change nothing. */
static int name_append_overtaken(const struct entry *entry, void *suffix, struct error *err)
{
    append(&brokers[1], record_key_id(&entry->key), "b", name_append);
    return name_append(entry, suffix, err);
}

static void a_race_loses_neither_write_and_a_late_duplicate_adds_none(void **state)
{
    (void)state;
    append(&brokers[0], "raced", "a", name_append_overtaken);
    append(&brokers[1], "raced", "c", name_append);
    append(&brokers[1], "raced", "a", name_append);
    assert_named(&brokers[0], "raced", "bac");
}

static void the_newest_copy_wins_when_the_bus_has_lost_its_store(void **state)
{
    (void)state;
    CLEANUP(entry_clear) struct entry entry = { 0 };
    assert_int_equal(add("acme", "cc", true, &entry, UNREAD), 0);
    append(&brokers[0], "lost", "a", name_append);
    assert_int_equal(store_read(&brokers[0].store, record_key_of("tenant", "lost"), &entry, UNREAD), 0);
    append(&brokers[0], "lost", "b", name_append);
    assert_int_equal(store_catch_up(&brokers[0].store, UNREAD), 0);
    assert_int_equal(store_catch_up(&brokers[1].store, UNREAD), 0);
    rig_wipe_bus();
    assert_int_equal(look_up("cc"), -ENOENT);

    /* As if the second broker had been away for the last write, and came back first. */
    assert_int_equal(replica_forget(brokers[1].store.replica, entry.key.text, UNREAD), 0);
    assert_int_equal(replica_merge(brokers[1].store.replica, entry.key.text, entry.record, UNREAD), 0);
    assert_named(&brokers[1], "lost", "a");
    assert_int_equal(store_heal(&brokers[0].store, "", UNREAD), 0);
    assert_named(&brokers[1], "lost", "ab");
    assert_int_equal(copies_publish(&brokers[1].store, UNREAD), 0);
    assert_int_equal(look_up("cc"), 1);
}

static void a_broker_with_another_master_key_is_refused(void **state)
{
    (void)state;
    struct error err = { 0 };
    static struct keyring stranger = { &brokers[1].store };
    assert_int_equal(keyring_check_master(&brokers[0].keyring, false, &err), 0);
    assert_int_equal(keyring_check_master(&brokers[1].keyring, false, &err), 0);
    assert_int_equal(keyring_check_master(&stranger, false, &err), -EKEYREJECTED);
    assert_contains(err.message, "broker.master_key_file");
    assert_int_equal(keyring_check_master(&stranger, true, &err), 0);
    assert_int_equal(keyring_check_master(&brokers[0].keyring, false, &err), -EKEYREJECTED);
}

static void run(struct sql *sql, const char *text, const struct sql_value *args)
{
    assert_int_equal(sql_run(sql, text, args, UNREAD), 0);
}

static void a_database_of_format_2_is_carried_over(void **state)
{
    (void)state;
    char directory[64];
    text_format(directory, sizeof(directory), "%s/old", rig_directory);
    CLEANUP(sql_freep) struct sql *old = NULL;
    assert_int_equal(replica_open(directory, &old, UNREAD), 0);

    static const uint8_t content[] = "\x0a\x07hunter2";
    CLEANUP(buffer_clear) struct buffer sealed = { 0 };
    struct span plain = { content, sizeof(content) - 1 };
    assert_int_equal(seal(&brokers[0].keyring.masters.keys[0], "t1/s1", plain, &sealed, UNREAD), 0);
    Bus__Grant grant = BUS__GRANT__INIT;
    grant.secret = "git";
    grant.secret_id = "s1";
    run(old, "INSERT INTO tenants VALUES ('t1', 'elder', 5)", NULL);
    run(old, "INSERT INTO keys VALUES (?, 't1', 6)", SQL_ARGS(SQL_TEXT(digest_of("dd", 2).hex)));
    run(old, "INSERT INTO secrets VALUES ('s1', 't1', 'git', 0, 3, 7, 8, 'c1', ?, '{}')",
        SQL_ARGS(SQL_BLOB(sealed.data, sealed.size)));
    run(old, "INSERT INTO holders VALUES ('parent', 't1', '', 4, 1), ('child', 't1', 'parent', 2, 0)", NULL);
    run(old, "INSERT INTO grants VALUES ('parent', 'g', 's1', 4, ?1), ('child', 'g', 's1', 2, ?1)",
        SQL_ARGS(SQL_MESSAGE(&grant)));
    run(old, "INSERT INTO revocations VALUES ('child', 's2')", NULL);
    assert_int_equal(upgrade_replica(old, UNREAD), 0);
    assert_int_equal(upgrade_replica(old, UNREAD), 0);
    assert_int_equal(store_heal(&(struct store){ brokers[0].store.bus, old }, "", UNREAD), 0);

    CLEANUP(entry_clear) struct entry entry = { 0 };
    CLEANUP(lineage_clear) struct lineage lineage = { 0 };
    CLEANUP(secret_content_freep) Bus__SecretContent *revealed = NULL;
    assert_int_equal(add("elder", "dd", false, &entry, UNREAD), 0);
    assert_string_equal(entry.record->tenant, "t1");
    assert_int_equal(entry.record->api_key->created_at_ms, 6);
    assert_int_equal(lineage_read(&brokers[1].store, "t1", "child", &lineage, UNREAD), 0);
    assert_int_equal(lineage.count, 2);
    assert_true(lineage.members[1].holder->is_deleted);
    assert_true(lineage_has_revoked(&lineage, "s2"));
    assert_false(lineage_has_revoked(&lineage, "s1"));
    const Bus__Grant *held = lineage.members[0].holder->grants[0];
    assert_int_equal(secret_reveal(&brokers[1].keyring, "t1", held, &entry, &revealed, UNREAD), 0);
    assert_string_equal(revealed->value, "hunter2");
    assert_int_equal(entry.record->secret->facts->version, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_has_one_tenant_for_good),
        cmocka_unit_test(a_race_loses_neither_write_and_a_late_duplicate_adds_none),
        cmocka_unit_test(the_newest_copy_wins_when_the_bus_has_lost_its_store),
        cmocka_unit_test(a_broker_with_another_master_key_is_refused),
        cmocka_unit_test(a_database_of_format_2_is_carried_over),
    };
    return cmocka_run_group_tests(tests, rig_start, rig_stop);
}
