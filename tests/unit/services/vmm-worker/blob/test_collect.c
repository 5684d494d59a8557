/* A collection takes nothing that an upload needs, whenever the two meet, and is not forgotten. */
#include "tests/unit/services/vmm-worker/blob/hosts.h"

/* Stops one host before a call to the store, so that the other can act at that very point. */
static struct {
    struct objects real;
    const char *prefix;
    atomic_bool has_sprung;
    void (*act)(void);
    pthread_mutex_t lock;
} trap = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void spring(const char *name)
{
    LOCK_SCOPE(&trap.lock);
    if (text_after(name, trap.prefix) && !atomic_exchange(&trap.has_sprung, true))
        trap.act();
}

static int trapped_put(struct objects *objects, const char *name, struct span bytes, struct deadline deadline,
                       struct error *failure)
{
    spring(name);
    return trap.real.put(objects, name, bytes, deadline, failure);
}

static int trapped_has(struct objects *objects, const char *name, struct deadline deadline, struct error *failure)
{
    spring(name);
    return trap.real.has(objects, name, deadline, failure);
}

static int trapped_remove(struct objects *objects, const char *name, struct deadline deadline, struct error *failure)
{
    spring(name);
    return trap.real.remove(objects, name, deadline, failure);
}

static struct objects *set_trap(struct host host, const char *prefix, void (*act)(void))
{
    trap.real = *host.store->objects;
    trap.prefix = prefix;
    trap.act = act;
    trap.has_sprung = false;
    return host.store->objects;
}

static struct volume_name raced;
static int raced_result;

/* Its chunks are all in the store, and all needless. */
static void prepare_race(void)
{
    raced = make_disk("disk_", 2 * MIB_PAGES);
    put("old", NULL, raced);
    drop("old");
}

static void put_raced(void)
{
    raced_result = try_put(a, "new", NULL, (struct blob_volume){ raced }, NULL, &(struct error){ 0 });
}

static void an_upload_just_before_the_sentence_keeps_its_chunks(void **state)
{
    (void)state;
    prepare_race();
    set_trap(b, SENTENCES, put_raced)->put = trapped_put;
    assert_int_equal(collect(b), 0);
    assert_true(trap.has_sprung);
    assert_arrives("new", NULL, raced);
}

static void an_upload_just_before_the_deletions_keeps_clear_of_them(void **state)
{
    (void)state;
    prepare_race();
    set_trap(b, CHUNKS, put_raced)->remove = trapped_remove;
    assert_int_equal(collect(b), 3);
    assert_arrives("new", NULL, raced);
}

static struct upload slow_upload;
static struct contents slow_contents;

static void begin_slow_upload(void)
{
    static const struct basis none;
    CLEANUP(local_clear) struct local local = { 0 };
    prepare_race();
    slow_contents = (struct contents){ 1, { { raced } } };
    assert_int_equal(upload_begin(&slow_upload, a.store, a.storage, WAIT, &err), 0);
    assert_int_equal(local_open(a.storage, raced, &local, &err), 0);
    assert_int_equal(
        pack_volume(&slow_upload, &sealer_none, &local, false, &none, &slow_contents.volumes[0].index, &err), 0);
    assert_int_equal(slow_upload.sent_bytes, 0);
}

static void end_slow_upload(void)
{
    raced_result = bundle_write(&slow_upload, "new", &slow_contents, &sealer_none,
                                (struct span){ (const uint8_t *)"the note", 8 }, &err);
    upload_end(&slow_upload);
}

static void a_collector_waits_for_an_upload_under_way(void **state)
{
    (void)state;
    begin_slow_upload();
    set_trap(b, UPLOADS, end_slow_upload)->has = trapped_has;
    assert_int_equal(collect(b), 0);
    assert_true(trap.has_sprung);
    assert_arrives("new", NULL, raced);
}

static void collect_on_b(void)
{
    assert_int_equal(collect(b), 3);
}

static void an_upload_that_was_taken_for_dead_fails(void **state)
{
    (void)state;
    begin_slow_upload();
    char notice[PATH_MAX];
    text_format(notice, sizeof notice, "%s/%s", store_dir, slow_upload.notice.text);
    assert_int_equal(utimensat(AT_FDCWD, notice, (struct timespec[2]){ 0 }, 0), 0);
    set_trap(a, BUNDLES, collect_on_b)->put = trapped_put;
    end_slow_upload();
    assert_true(raced_result < 0);
    assert_contains(err.message, "store.collect_grace");
    assert_int_equal(fetch(b, "new", NULL), -ENOENT);
}

static void nothing_is_collected_while_a_bundle_cannot_be_read(void **state)
{
    (void)state;
    char path[PATH_MAX];
    put("one", NULL, make_disk("disk_", 1));
    text_format(path, sizeof path, "%s/" BUNDLES "/one", store_dir);
    assert_int_equal(truncate(path, 40), 0);
    assert_true(blob_collect(b.store, WAIT, &(size_t){ 0 }, &err) < 0);
    assert_contains(err.message, "cannot tell what one needs");
    assert_int_equal(count_objects(CHUNKS "/*"), 2);
    drop("one");
    assert_int_equal(collect(b), 2);
}

static bool is_reminded(void)
{
    return access(a.store->collector.reminder, F_OK) == 0;
}

/* With an interval that is over at once. */
static void restart_a(void)
{
    blob_store_freep(&a.store);
    settings.collect_interval_ms = 1;
    assert_int_equal(blob_store_open(&settings, a.dir, "a", &a.store, &err), 0);
}

static void a_collection_that_is_due_outlasts_a_restart(void **state)
{
    (void)state;
    prepare_race();
    assert_int_equal(count_objects(CHUNKS "/*"), 3);
    restart_a();
    for (struct deadline patience = WAIT; is_reminded() && !deadline_passed(patience);)
        deadline_sleep(deadline_in(5));
    assert_int_equal(count_objects(CHUNKS "/*"), 0);

    restart_a();
    assert_false(a.store->collector.has_thread);
}

static void a_restart_does_not_put_a_collection_off(void **state)
{
    (void)state;
    prepare_race();
    uint64_t due_ms = a.store->collector.due_ms;
    blob_store_freep(&a.store);
    settings.collect_interval_ms *= 2;
    assert_int_equal(blob_store_open(&settings, a.dir, "a", &a.store, &err), 0);
    drop("old");
    assert_int_equal(a.store->collector.due_ms, due_ms);
}

int main(void)
{
    if (!btrfs_isolate())
        return 1;
    const struct CMUnitTest tests[] = {
        TEST(an_upload_just_before_the_sentence_keeps_its_chunks),
        TEST(an_upload_just_before_the_deletions_keeps_clear_of_them),
        TEST(a_collector_waits_for_an_upload_under_way),
        TEST(an_upload_that_was_taken_for_dead_fails),
        TEST(nothing_is_collected_while_a_bundle_cannot_be_read),
        TEST(a_collection_that_is_due_outlasts_a_restart),
        TEST(a_restart_does_not_put_a_collection_off),
    };
    return cmocka_run_group_tests(tests, mount_top, unmount_top);
}
