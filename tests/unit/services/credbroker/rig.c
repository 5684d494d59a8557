#include "tests/unit/services/credbroker/rig.h"

#include "lib/random.h"
#include "lib/text.h"
#include "tests/unit/nats_server.h"

struct broker brokers[2];
char rig_directory[] = "/tmp/berth-brokers-XXXXXX";
static char bus_directory[64];
static pid_t server;

int rig_start(void **state)
{
    (void)state;
    network_isolate();
    assert_non_null(mkdtemp(rig_directory));
    text_format(bus_directory, sizeof(bus_directory), "%s/bus", rig_directory);
    server = nats_server_start(bus_directory);

    struct seal_key master_key;
    random_fill(master_key.bytes, sizeof(master_key.bytes));
    for (size_t i = 0; i < ARRAY_SIZE(brokers); i++) {
        struct broker *broker = &brokers[i];
        char directory[64];
        text_format(directory, sizeof(directory), "%s/%zu", rig_directory, i);
        broker->store.bus = nats_server_connect();
        broker->keyring = (struct keyring){ &broker->store, .masters = { 1, { master_key } } };
        assert_int_equal(replica_open(directory, &broker->store.replica, UNREAD), 0);
        assert_int_equal(sql_run(broker->store.replica, "PRAGMA synchronous = OFF", NULL, UNREAD), 0);
        assert_int_equal(store_follow(&broker->store, UNREAD), 0);
    }
    return 0;
}

int rig_stop(void **state)
{
    (void)state;
    nats_server_kill(server);
    return fs_remove_tree(rig_directory);
}

struct broker *next_broker(void)
{
    static atomic_uint turn;
    return &brokers[turn++ % ARRAY_SIZE(brokers)];
}

void rig_wipe_bus(void)
{
    nats_server_kill(server);
    assert_int_equal(fs_remove_tree(bus_directory), 0);
    server = nats_server_start(bus_directory);

    /* A call fails until its broker has reconnected and made the buckets again, of which the rates' is the later. */
    struct deadline deadline = deadline_in(PATIENCE_MS);
    for (size_t i = 0; i < ARRAY_SIZE(brokers); i++)
        while (bucket_delete(brokers[i].store.bus, BUCKET_RATES, "probe", UNREAD) < 0)
            assert_false(deadline_passed(deadline));
}

int rig_count(const struct broker *broker, const char *prefix)
{
    CLEANUP(row_clear) struct row row = { 0 };
    int count = 0;
    while (replica_next(broker->store.replica, prefix, &row, UNREAD) > 0)
        count++;
    return count;
}
