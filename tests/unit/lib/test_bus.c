/* Against a real nats-server, in a network namespace of the test's own. */
#include "lib/bus_private.h"
#include "lib/text.h"
#include "tests/unit/nats_server.h"

#include <poll.h>
#include <stdatomic.h>

static char store[] = "/tmp/berth-bus-XXXXXX";
static pid_t server;
static struct bus *bus;
static atomic_int mirrored;

static Bus__Pair pair_of(const char *value)
{
    Bus__Pair pair = BUS__PAIR__INIT;
    pair.value = value;
    return pair;
}

static int handle_echo(void *context, const struct bus_caller *caller, const void *request, struct error *err)
{
    (void)context;
    const Bus__Pair *pair = request;
    if (strcmp(pair->value, "refuse") == 0) {
        int r = error_refuse(err, ERROR_CONFLICT, "as asked");
        error_add_detail(err, "reason", "test");
        return r;
    }
    if (strcmp(pair->value, "ignore") != 0)
        bus_reply(caller, &pair->base);
    return 0;
}

static const struct bus_method methods[] = { { "echo", &bus__pair__descriptor, handle_echo } };

static int group_start(void **state)
{
    (void)state;
    network_isolate();
    assert_non_null(mkdtemp(store));
    server = nats_server_start(store);
    bus = nats_server_connect();

    struct error err = { 0 };
    assert_int_equal(bus_serve(bus, "test", methods, ARRAY_SIZE(methods), 2, NULL, &err), 0);
    return 0;
}

static int group_stop(void **state)
{
    (void)state;
    nats_server_kill(server);
    return fs_remove_tree(store);
}

static int echo(const char *value, struct error *err)
{
    Bus__Pair request = pair_of(value);
    CLEANUP(message_freep) Bus__Pair *reply = NULL;
    int r = bus_call(bus, "test.echo", &request.base, &bus__pair__descriptor, &reply, deadline_in(PATIENCE_MS), err);
    if (r == 0)
        assert_string_equal(reply->value, value);
    return r;
}

static void a_wrong_password_is_named(void **state)
{
    (void)state;
    struct bus *other = NULL;
    struct error err = { 0 };
    assert_true(bus_connect(&(struct bus_access){ URL, "guess" }, deadline_in(PATIENCE_MS), &other, &err) < 0);
    assert_int_equal(err.kind, ERROR_UNAUTHORIZED);
    assert_int_equal(bus_connect(&(struct bus_access){ URL, "secret" }, deadline_in(PATIENCE_MS), &other, &err), 0);
    bus_freep(&other);
}

static void replies_and_refusals_come_back(void **state)
{
    (void)state;
    struct error err = { 0 };
    assert_int_equal(echo("hello", &err), 0);
    assert_true(echo("refuse", &err) < 0);
    assert_int_equal(err.kind, ERROR_CONFLICT);
    assert_string_equal(error_get_detail(&err, "reason"), "test");

    assert_int_equal(bus_call(bus, "nobody.ping", NULL, NULL, NULL, deadline_in(PATIENCE_MS), &err), -ENOTCONN);
    assert_int_equal(err.kind, ERROR_UNAVAILABLE);
}

static void a_service_that_starts_interrupts_its_callers(void **state)
{
    (void)state;
    struct error err = { 0 };
    Bus__Pair request = pair_of("ignore");
    CLEANUP(bus_pending_freep) struct bus_pending *pending = NULL;
    assert_int_equal(bus_send(bus, "test.echo", &request.base, &pending, &err), 0);
    assert_int_equal(echo("hello", &err), 0);
    assert_int_equal(bus_pending_take(pending, NULL, NULL, &err), -EINPROGRESS);

    assert_int_equal(bus_serve(bus, "test", methods, ARRAY_SIZE(methods), 2, NULL, &err), 0);
    assert_int_equal(deadline_poll(deadline_in(PATIENCE_MS), bus_pending_fd(pending), POLLIN), POLLIN);
    assert_int_equal(bus_pending_take(pending, NULL, NULL, &err), -EAGAIN);
}

static int handle_only_repeats(void *count, const struct bus_caller *caller, const void *request, struct error *err)
{
    (void)err;
    if (++*(int *)count > 1)
        bus_reply(caller, request);
    return 0;
}

/* As if the instance that took the request had died. */
static void on_a_cluster_a_silent_scheduler_is_asked_again(void **state)
{
    (void)state;
    static const struct bus_method forgetful = { "echo", &bus__empty__descriptor, handle_only_repeats, true };
    static int count;
    struct error err = { 0 };
    CLEANUP(bus_freep) struct bus *other = NULL;
    assert_int_equal(bus_serve(bus, SUBJECT_SCHEDULER, &forgetful, 1, 1, &count, &err), 0);
    assert_int_equal(bus_connect(&(struct bus_access){ URL ", nats://127.0.0.1:4223", "secret" },
                                 deadline_in(PATIENCE_MS), &other, &err),
                     0);
    assert_int_equal(bus_call(other, SUBJECT_SCHEDULER ".echo", NULL, NULL, NULL, deadline_in(PATIENCE_MS), &err), 0);
}

static void a_swap_has_one_winner(void **state)
{
    (void)state;
    struct error err = { 0 };
    Bus__Pair first = pair_of("first");
    Bus__Pair second = pair_of("second");
    CLEANUP(message_freep) Bus__Pair *found = NULL;
    uint64_t revision;
    assert_int_equal(bucket_get(bus, BUCKET_OWNERS, "key", &bus__pair__descriptor, &found, NULL, &err), -ENOENT);
    assert_int_equal(bucket_swap(bus, BUCKET_OWNERS, "key", &first.base, 0, &err), 0);
    assert_int_equal(bucket_swap(bus, BUCKET_OWNERS, "key", &second.base, 0, &err), -EEXIST);
    assert_int_equal(bucket_get(bus, BUCKET_OWNERS, "key", &bus__pair__descriptor, &found, &revision, &err), 0);
    assert_string_equal(found->value, "first");
    assert_int_equal(bucket_swap(bus, BUCKET_OWNERS, "key", &second.base, revision, &err), 0);
    assert_int_equal(bucket_swap(bus, BUCKET_OWNERS, "key", &first.base, revision, &err), -EEXIST);
    assert_int_equal(bucket_delete_at(bus, BUCKET_OWNERS, "key", revision, &err), -EEXIST);
    assert_int_equal(bucket_delete_at(bus, BUCKET_OWNERS, "key", revision + 1, &err), 0);

    assert_int_equal(bucket_delete(bus, BUCKET_OWNERS, "key", &err), 0);
    assert_int_equal(bucket_get(bus, BUCKET_OWNERS, "key", &bus__pair__descriptor, &found, NULL, &err), -ENOENT);
    assert_int_equal(bucket_compact(bus, BUCKET_OWNERS, &err), 0);
    assert_int_equal(bucket_swap(bus, BUCKET_OWNERS, "key", &first.base, BUCKET_UNWRITTEN, &err), -EEXIST);
    assert_int_equal(bucket_swap(bus, BUCKET_OWNERS, "new", &first.base, BUCKET_UNWRITTEN, &err), 0);
    assert_int_equal(bucket_swap(bus, BUCKET_OWNERS, "key", &first.base, 0, &err), 0);
    assert_int_equal(bucket_get(bus, BUCKET_OWNERS, ">", &bus__pair__descriptor, &found, NULL, &err), -EINVAL);
}

static void compaction_removes_only_old_markers(void **state)
{
    (void)state;
    struct error err = { 0 };
    Bus__Pair value = pair_of("value");
    uint64_t kept = 0, marker = 0;
    assert_int_equal(bucket_put(bus, BUCKET_RATES, "kept", &value.base, &err), 0);
    assert_int_equal(bucket_last_sequence(bus, BUCKET_RATES, &kept, &err), 0);
    assert_int_equal(bucket_delete(bus, BUCKET_RATES, "gone", &err), 0);
    assert_int_equal(bucket_last_sequence(bus, BUCKET_RATES, &marker, &err), 0);

    assert_int_equal(bucket_compact(bus, BUCKET_RATES, &err), 0);
    assert_true(bucket_may_hold(bus, BUCKET_RATES, marker));
    assert_int_equal(bucket_compact_before(bus, BUCKET_RATES, INT64_MAX, &err), 0);
    assert_false(bucket_may_hold(bus, BUCKET_RATES, marker));
    assert_true(bucket_may_hold(bus, BUCKET_RATES, kept));
}

/* At the first record the scan loses its watcher, as with the death of a node, and the bucket gains a record. */
static int scan_disturb(void *count, const char *key, ProtobufCBinaryData value, struct error *err)
{
    (void)key, (void)value;
    if ((*(int *)count)++ > 0)
        return 0;
    json_auto_t *names = NULL;
    const char *consumer = NULL;
    assert_int_equal(jetstream_ask(bus, "$JS.API.CONSUMER.NAMES.KV_tenants", "", &names, err), 0);
    assert_int_equal(json_unpack(names, "{s:[s!]}", "consumers", &consumer), 0);
    assert_int_equal(js_DeleteConsumer(bus->jetstream, "KV_tenants", consumer, NULL, NULL), NATS_OK);
    Bus__Pair late = pair_of("late");
    return bucket_put(bus, BUCKET_TENANTS, "late", &late.base, err);
}

static void a_scan_does_not_take_silence_for_the_end(void **state)
{
    (void)state;
    struct error err = { 0 };
    Bus__Pair early = pair_of("early");
    int count = 0;
    assert_int_equal(bucket_put(bus, BUCKET_TENANTS, "early", &early.base, &err), 0);
    assert_int_equal(bucket_each(bus, BUCKET_TENANTS, scan_disturb, &count, &err), 0);
    assert_int_equal(count, 2);
}

static int scan_count(void *count, const char *key, ProtobufCBinaryData value, struct error *err)
{
    (void)key, (void)value, (void)err;
    ++*(int *)count;
    return 0;
}

static void a_scan_ends_though_the_last_write_is_gone(void **state)
{
    (void)state;
    struct error err = { 0 };
    Bus__Pair value = pair_of("value");
    int count = 0;
    assert_int_equal(bucket_put(bus, BUCKET_USAGE, "kept", &value.base, &err), 0);
    assert_int_equal(bucket_delete(bus, BUCKET_USAGE, "gone", &err), 0);
    assert_int_equal(bucket_compact_before(bus, BUCKET_USAGE, INT64_MAX, &err), 0);
    assert_int_equal(bucket_each(bus, BUCKET_USAGE, scan_count, &count, &err), 0);
    assert_int_equal(count, 1);
}

static void mirror_reset(void *context)
{
    (void)context;
    mirrored = 0;
}

/* A bit for each of the keys "0" to "9". */
static void mirror_change(void *context, const char *key, const void *value)
{
    (void)context;
    int bit = 1 << (key[0] - '0');
    mirrored = value ? mirrored | bit : mirrored & ~bit;
}

static void assert_mirrored(struct bucket_watch *watch, int keys)
{
    struct error err = { 0 };
    assert_int_equal(bucket_watch_catch_up(watch, deadline_in(PATIENCE_MS), &err), 0);
    assert_int_equal(mirrored, keys);
}

static void a_mirror_and_a_service_outlive_the_server(void **state)
{
    (void)state;
    static const struct bucket_mirror mirror = { &bus__pair__descriptor, mirror_reset, mirror_change };
    struct error err = { 0 };
    struct bucket_watch *watch;
    Bus__Pair value = pair_of("x");
    assert_int_equal(bucket_watch_start(bus, BUCKET_HOSTS, &mirror, NULL, &watch, &err), 0);
    assert_mirrored(watch, 0);
    assert_int_equal(bucket_put(bus, BUCKET_HOSTS, "0", &value.base, &err), 0);
    assert_int_equal(bucket_put(bus, BUCKET_HOSTS, "1", &value.base, &err), 0);
    assert_mirrored(watch, 0x3);

    nats_server_kill(server);
    server = nats_server_start(store);
    for (struct deadline deadline = deadline_in(PATIENCE_MS); echo("again", &err) < 0;)
        assert_false(deadline_passed(deadline));
    assert_int_equal(bucket_put(bus, BUCKET_HOSTS, "2", &value.base, &err), 0);
    assert_int_equal(bucket_delete(bus, BUCKET_HOSTS, "0", &err), 0);
    assert_mirrored(watch, 0x6);
}

static pthread_mutex_t hindrance = PTHREAD_MUTEX_INITIALIZER;

static void mirror_count(void *count, const char *key, const void *value)
{
    (void)key;
    LOCK_SCOPE(&hindrance);
    *(atomic_int *)count += value != NULL;
}

static void mirror_keep(void *context)
{
    (void)context;
}

/* The values are more than the server sends ahead. */
static void a_mirror_that_lags_loses_nothing_to_a_compaction(void **state)
{
    (void)state;
    enum { VALUES = 100, VALUE_SIZE = 100000 };
    static const struct bucket_mirror mirror = { &bus__pair__descriptor, mirror_keep, mirror_count };
    static atomic_int count;
    static char text[VALUE_SIZE];
    Bus__Pair value = pair_of(memset(text, 'x', sizeof(text) - 1));
    struct error err = { 0 };
    struct bucket_watch *watch;
    assert_int_equal(bucket_delete(bus, BUCKET_DEPOTS, "gone", &err), 0);
    assert_int_equal(bucket_watch_start(bus, BUCKET_DEPOTS, &mirror, &count, &watch, &err), 0);
    assert_int_equal(bucket_watch_catch_up(watch, deadline_in(PATIENCE_MS), &err), 0);
    {
        LOCK_SCOPE(&hindrance);
        for (int i = 0; i < VALUES; i++) {
            char key[8];
            text_format(key, sizeof(key), "%d", i);
            assert_int_equal(bucket_put(bus, BUCKET_DEPOTS, key, &value.base, &err), 0);
        }
        assert_int_equal(bucket_compact_before(bus, BUCKET_DEPOTS, INT64_MAX, &err), 0);
    }
    assert_int_equal(bucket_put(bus, BUCKET_DEPOTS, "last", &value.base, &err), 0);
    assert_int_equal(bucket_watch_catch_up(watch, deadline_in(PATIENCE_MS), &err), 0);
    assert_int_equal(count, VALUES + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_password_is_named),
        cmocka_unit_test(replies_and_refusals_come_back),
        cmocka_unit_test(a_service_that_starts_interrupts_its_callers),
        cmocka_unit_test(on_a_cluster_a_silent_scheduler_is_asked_again),
        cmocka_unit_test(a_swap_has_one_winner),
        cmocka_unit_test(compaction_removes_only_old_markers),
        cmocka_unit_test(a_scan_does_not_take_silence_for_the_end),
        cmocka_unit_test(a_scan_ends_though_the_last_write_is_gone),
        cmocka_unit_test(a_mirror_and_a_service_outlive_the_server),
        cmocka_unit_test(a_mirror_that_lags_loses_nothing_to_a_compaction),
    };
    /* As a service does: its threads are still running. */
    int failures = cmocka_run_group_tests(tests, group_start, group_stop);
    (void)fflush(NULL);
    _exit(failures);
}
