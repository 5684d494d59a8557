/* Against three real nats-servers, in a network namespace of the test's own. */
#include "lib/bus_private.h"
#include "lib/text.h"
#include "tests/unit/nats_server.h"

#include <netinet/in.h>

#define NODES 3
#define RACERS 8
#define SWAPS_EACH 25

static char store[] = "/tmp/berth-cluster-XXXXXX";
static pid_t nodes[NODES];
static struct bus *bus;

static void cluster_start(void)
{
    for (int n = 0; n < NODES; n++) {
        char directory[64], path[80], settings[256];
        text_format(directory, sizeof(directory), "%s/%d", store, n);
        text_format(path, sizeof(path), "%s.conf", directory);
        text_format(settings, sizeof(settings),
                    "server_name: n%d, port: %d\ncluster { name: test, listen: 127.0.0.1:%d, routes: "
                    "[nats://127.0.0.1:6222, nats://127.0.0.1:6223, nats://127.0.0.1:6224] }\n",
                    n, 4222 + n, 6222 + n);
        FILE *file = fopen(path, "we");
        assert_non_null(file);
        assert_true(fputs(settings, file) >= 0);
        assert_int_equal(fclose(file), 0);
        nodes[n] = nats_server_start_with(directory, path);
    }
}

static void cluster_kill(void)
{
    for (int n = 0; n < NODES; n++)
        nats_server_kill(nodes[n]);
}

static int group_start(void **state)
{
    (void)state;
    network_isolate();
    assert_non_null(mkdtemp(store));
    cluster_start();
    bus = nats_server_connect_to(URL ",nats://127.0.0.1:4223,nats://127.0.0.1:4224");
    return 0;
}

static int group_stop(void **state)
{
    (void)state;
    cluster_kill();
    return fs_remove_tree(store);
}

/* A cluster that has just started may still be choosing its leaders. */
static void outwait(struct deadline deadline, const char *cause)
{
    if (deadline_passed(deadline))
        fail_msg("%s", cause);
    deadline_sleep(deadline_in(100));
}

/* For good, as in the buckets that js_CreateKeyValue() makes. */
static void deny_deletes(const char *stream)
{
    jsStreamInfo *info = NULL;
    struct deadline deadline = deadline_in(PATIENCE_MS);
    while (js_GetStreamInfo(&info, bus->jetstream, stream, NULL, NULL) != NATS_OK)
        outwait(deadline, nats_GetLastError(NULL));
    info->Config->DenyDelete = true;
    while (js_UpdateStream(NULL, bus->jetstream, info->Config, NULL, NULL) != NATS_OK)
        outwait(deadline, nats_GetLastError(NULL));
    jsStreamInfo_Destroy(info);
}

/* A pass may read a replica that has yet to get the marker. The last write tells each replica's log that the
 * compaction was committed. */
static void fill_and_compact(enum bucket_name bucket, bool must_remove)
{
    struct error err = { 0 };
    uint64_t marker = 0;
    assert_int_equal(bucket_put_packed(bus, bucket, "before", "1", 1, &err), 0);
    assert_int_equal(bucket_delete(bus, bucket, "gone", &err), 0);
    assert_int_equal(bucket_last_sequence(bus, bucket, &marker, &err), 0);
    struct deadline deadline = deadline_in(PATIENCE_MS);
    while (bucket_compact_before(bus, bucket, INT64_MAX, &err) < 0)
        outwait(deadline, err.message);
    while (must_remove && bucket_may_hold(bus, bucket, marker)) {
        outwait(deadline, "the marker stays");
        bucket_compact_before(bus, bucket, INT64_MAX, &err);
    }
    assert_int_equal(bucket_put_packed(bus, bucket, "after", "1", 1, &err), 0);
}

static void assert_holds(enum bucket_name bucket, const char *key)
{
    struct error err = { 0 };
    CLEANUP(packed_clear) ProtobufCBinaryData value = { 0 };
    struct deadline deadline = deadline_in(PATIENCE_MS);
    int r;
    while ((r = bucket_get_packed(bus, bucket, key, &value, &(uint64_t){ 0 }, &err)) < 0 && r != -ENOENT)
        outwait(deadline, err.message);
    assert_int_equal(r, 0);
    assert_int_equal(value.len, 1);
}

static void a_crash_after_a_compaction_loses_no_record(void **state)
{
    (void)state;
    deny_deletes("KV_rates");
    fill_and_compact(BUCKET_OWNERS, true);
    fill_and_compact(BUCKET_RATES, false);

    cluster_kill();
    cluster_start();
    assert_holds(BUCKET_OWNERS, "before");
    assert_holds(BUCKET_RATES, "before");
}

/* From the line with which a server greets a client. */
static long minor_version(void)
{
    static const char field[] = "\"version\":\"2.";
    CLEANUP(closep) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = { AF_INET, htons(4222), { htonl(INADDR_LOOPBACK) } };
    char greeting[1024] = "";
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
    assert_true(read(fd, greeting, sizeof(greeting) - 1) > 0);
    const char *version = strstr(greeting, field);
    return version ? strtol(version + strlen(field), NULL, 10) : -1;
}

/* Makes the value one letter longer. */
static int lengthen(struct error *err)
{
    CLEANUP(message_freep) Bus__Pair *found = NULL;
    uint64_t revision = 0;
    int r = bucket_get(bus, BUCKET_ALLOTMENTS, "key", &bus__pair__descriptor, &found, &revision, err);
    if (r < 0 && r != -ENOENT)
        return r;
    char text[2 * RACERS * SWAPS_EACH];
    text_format(text, sizeof(text), "%sx", found ? found->value : "");
    Bus__Pair value = BUS__PAIR__INIT;
    value.value = text;
    return bucket_swap(bus, BUCKET_ALLOTMENTS, "key", &value.base, revision, err);
}

/* Returns NULL, or the error. */
static void *race(void *err)
{
    for (int won = 0; won < SWAPS_EACH;) {
        int r = lengthen(err);
        if (r < 0 && r != -EEXIST)
            return err;
        won += r == 0;
    }
    return NULL;
}

static void a_swap_that_meets_another_wins_or_loses_the_race(void **state)
{
    (void)state;
    if (minor_version() < 10) {
        print_message("a cluster of nats-server 2.9.10 lets two swaps win; `make test-fleet` runs this on 2.12\n");
        skip();
    }
    static struct error errors[RACERS];
    pthread_t racers[RACERS];
    for (int i = 0; i < RACERS; i++)
        assert_int_equal(pthread_create(&racers[i], NULL, race, &errors[i]), 0);
    const char *failure = "";
    for (int i = 0; i < RACERS; i++) {
        void *err = NULL;
        pthread_join(racers[i], &err);
        failure = err ? errors[i].message : failure;
    }
    assert_string_equal(failure, "");

    CLEANUP(message_freep) Bus__Pair *found = NULL;
    assert_int_equal(bucket_get(bus, BUCKET_ALLOTMENTS, "key", &bus__pair__descriptor, &found, NULL, errors), 0);
    assert_int_equal(strlen(found->value), RACERS * SWAPS_EACH);
}

static void a_server_older_than_2_12_is_told_apart(void **state)
{
    (void)state;
    long minor = minor_version();
    assert_in_range(minor, 9, 99);
    assert_int_equal(jetstream_is_unfit_for_cluster(bus), minor < 12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_server_older_than_2_12_is_told_apart),
        cmocka_unit_test(a_swap_that_meets_another_wins_or_loses_the_race),
        cmocka_unit_test(a_crash_after_a_compaction_loses_no_record),
    };
    /* As a service does: its threads are still running. */
    int failures = cmocka_run_group_tests(tests, group_start, group_stop);
    (void)fflush(NULL);
    _exit(failures);
}
