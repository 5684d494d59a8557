/* Two hosts, each with a pool on a real btrfs, and a store in a directory. */
#include "lib/cleanup.h"
#include "lib/random.h"
#include "services/vmm-worker/blob/internal.h"
#include "services/vmm-worker/storage/file.h"
#include "tests/unit/services/vmm-worker/btrfs.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#define WAIT deadline_in(120000)
#define PAGE BLOB_PAGE_BYTES
#define MIB_PAGES ((size_t)256)

static char top[BTRFS_DIR_SIZE];
static char store_dir[64];
static struct blob_settings settings;
static struct error err;
static const struct data_key key = { true, { 1 } }, other_key = { true, { 2 } };

static struct host {
    struct storage *storage;
    struct blob_store *store;
} a, b;

static void open_host(struct host *host, const char *name, int number)
{
    char pool[64];
    text_format(pool, sizeof pool, "%s/%d%s", top, number, name);
    assert_int_equal(mkdir(pool, 0700), 0);
    assert_int_equal(storage_open(pool, 0, &host->storage, &err), 0);
    assert_int_equal(blob_store_open(&settings, pool, name, &host->store, &err), 0);
}

static int open_hosts(void **state)
{
    (void)state;
    static int number;
    text_copy(store_dir, sizeof store_dir, "/dev/shm/berth-store-XXXXXX");
    assert_non_null(mkdtemp(store_dir));
    settings = (struct blob_settings){ store_dir, .timeout_ms = 30000, .collect_interval_ms = 3600000,
                                       .collect_grace_ms = 3600000 };
    open_host(&a, "a", ++number);
    open_host(&b, "b", number);
    return 0;
}

static int close_hosts(void **state)
{
    (void)state;
    blob_store_freep(&a.store);
    blob_store_freep(&b.store);
    storage_freep(&a.storage);
    storage_freep(&b.storage);
    return fs_remove_tree(store_dir);
}

static int open_file(struct host host, struct volume_name volume, const char *name)
{
    char path[PATH_MAX];
    int fd = open(volume_path(host.storage, volume, name, path), O_RDWR | O_CLOEXEC);
    return fd >= 0 ? fd : file_create(AT_FDCWD, path, strcmp(name, "disk") == 0);
}

/* Random pages, `stride` apart. */
static void scribble(struct host host, struct volume_name volume, size_t first, size_t count, size_t stride)
{
    CLEANUP(closep) int fd = open_file(host, volume, "disk");
    for (size_t i = 0; i < count; i++) {
        uint8_t page[PAGE];
        random_fill(page, sizeof page);
        assert_int_equal(file_write_at(fd, page, sizeof page, (first + i * stride) * PAGE), 0);
    }
}

static void write_text(struct host host, struct volume_name volume, const char *name, const char *text)
{
    char path[PATH_MAX];
    assert_int_equal(file_write(volume_path(host.storage, volume, name, path), text, strlen(text)), 0);
}

static struct volume_name make(struct host host, const char *prefix, const struct volume_name *source)
{
    struct draft draft = { host.storage };
    assert_int_equal(draft_start(&draft, volume_name_new(prefix), source, &err), 0);
    return draft_keep(&draft);
}

static struct volume_name make_disk(const char *prefix, size_t page_count)
{
    struct volume_name volume = make(a, prefix, NULL);
    scribble(a, volume, 0, page_count, 1);
    return volume;
}

static int try_put(struct host host, const char *name, const struct data_key *with, struct blob_volume volume,
                   struct blob_tally *tally, struct error *failure)
{
    struct blob_put put = { name, with, .note = { (const uint8_t *)"the note", 8 }, host.storage, { volume } };
    return blob_put(host.store, &put, WAIT, tally, failure);
}

static struct blob_tally put_on(const char *name, const struct data_key *with, struct volume_name volume,
                                struct volume_name basis)
{
    struct blob_tally tally = { 0 };
    if (try_put(a, name, with, (struct blob_volume){ volume, basis }, &tally, &err) < 0)
        fail_msg("%s", err.message);
    return tally;
}

static struct blob_tally put(const char *name, const struct data_key *with, struct volume_name volume)
{
    return put_on(name, with, volume, (struct volume_name){ "" });
}

static int fetch(struct host host, const char *name, const struct data_key *with)
{
    CLEANUP(bundle_freep) struct bundle *bundle = NULL;
    int r = bundle_open(host.store, name, with, WAIT, &bundle, &err);
    if (r < 0)
        return r;
    assert_memory_equal(bundle_note(bundle).data, "the note", 8);
    return bundle_fetch(bundle, host.storage, WAIT, &err);
}

static struct buffer read_file(const char *path)
{
    char *bytes = NULL;
    size_t size = 0;
    assert_int_equal(fs_read(path, SIZE_MAX, &bytes, &size), 0);
    return (struct buffer){ (uint8_t *)bytes, size, (uint8_t *)bytes, size };
}

static void assert_same_on_both(struct volume_name volume)
{
    CLEANUP(local_clear) struct local first = { 0 };
    CLEANUP(local_clear) struct local second = { 0 };
    assert_int_equal(local_open(a.storage, volume, &first, &err), 0);
    assert_int_equal(local_open(b.storage, volume, &second, &err), 0);
    assert_int_equal(first.file_count, second.file_count);
    for (size_t i = 0; i < first.file_count; i++) {
        char path[PATH_MAX];
        const struct file_facts *facts = &first.files[i].facts;
        CLEANUP(buffer_clear) struct buffer had = read_file(volume_path(a.storage, volume, facts->name, path));
        CLEANUP(buffer_clear) struct buffer got = read_file(volume_path(b.storage, volume, facts->name, path));
        assert_int_equal(had.size, got.size);
        assert_int_equal(memcmp(had.data, got.data, had.size), 0);
        assert_int_equal(facts->is_written_in_place, second.files[i].facts.is_written_in_place);
        assert_int_equal(facts->has_seal, second.files[i].facts.has_seal);
    }
}

static void assert_arrives(const char *name, const struct data_key *with, struct volume_name volume)
{
    assert_int_equal(volume_remove(b.storage, volume, &err), 0);
    if (fetch(b, name, with) < 0)
        fail_msg("%s", err.message);
    assert_same_on_both(volume);
}

static void assert_refused(const char *name, const struct data_key *with, struct volume_name volume, const char *words)
{
    assert_true(fetch(b, name, with) < 0);
    assert_int_equal(err.kind, ERROR_PRECONDITION);
    assert_contains(err.message, words);
    assert_false(volume_exists(b.storage, volume));
}

static void find_objects(const char *pattern, glob_t *out)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/%s", store_dir, pattern);
    (void)glob(path, 0, NULL, out);
}

static size_t count_objects(const char *pattern)
{
    CLEANUP(globfree) glob_t found = { 0 };
    find_objects(pattern, &found);
    return found.gl_pathc;
}

static size_t collect(struct host host)
{
    size_t count = 0;
    if (blob_collect(host.store, WAIT, &count, &err) < 0)
        fail_msg("%s", err.message);
    return count;
}

static void drop(const char *name)
{
    assert_int_equal(blob_drop(a.store, name, WAIT, &err), 0);
}

static void a_volume_arrives_as_it_was(void **state)
{
    (void)state;
    char path[PATH_MAX];
    struct volume_name volume = make_disk("disk_", 300);
    scribble(a, volume, 2000, 3, 7);
    write_text(a, volume, "small", "not a whole page");
    write_text(a, volume, "empty", "");
    assert_int_equal(file_seal(volume_path(a.storage, volume, "disk", path), false, &err), 0);
    put("clear/one", NULL, volume);
    put("sealed", &key, volume);
    assert_arrives("clear/one", NULL, volume);
    assert_arrives("sealed", &key, volume);

    assert_int_equal(fetch(b, "absent", NULL), -ENOENT);
    assert_int_equal(fetch(b, "clear/../sealed", &key), -EINVAL);
    assert_int_equal(blob_exists(b.store, "sealed", WAIT, &err), 1);
    drop("sealed");
    assert_int_equal(blob_exists(b.store, "sealed", WAIT, &err), 0);
}

static void scattered_changes_cost_at_most_twice_their_size(void **state)
{
    (void)state;
    struct volume_name live = make_disk("disk_", 8 * MIB_PAGES);
    struct volume_name last = make(a, "disk_", &live);
    put("0", &key, last);
    static const size_t counts[] = { 1, 100, 1000 };
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
        char name[] = { (char)('1' + i), 0 };
        scribble(a, live, i, counts[i], 2);
        struct volume_name next = make(a, "disk_", &live);
        struct blob_tally tally = put_on(name, &key, next, last);
        assert_int_equal(tally.changed_bytes, counts[i] * PAGE);
        assert_in_range(tally.sent_bytes, counts[i] * PAGE, 2 * counts[i] * PAGE);
        assert_in_range(tally.read_bytes, counts[i] * PAGE, 2 * counts[i] * PAGE);
        assert_arrives(name, &key, next);
        last = next;
    }
    assert_int_equal(put("again", &key, last).read_bytes, 0);
}

static void change_somehow(struct volume_name live, unsigned round)
{
    CLEANUP(closep) int fd = open_file(a, live, "disk");
    static const uint8_t zeros[3 * PAGE];
    scribble(a, live, round * 37 % 200, 60, 1 + round % 4);
    if (round % 3 == 0)
        assert_int_equal(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, round * 50001, 70000), 0);
    if (round % 4 == 0)
        assert_int_equal(file_write_at(fd, zeros, sizeof zeros, round * 9000), 0);
    if (round % 5 == 0)
        assert_int_equal(ftruncate(fd, (off_t)PAGE * (round % 15 ? 500 + round : 450) + (round == 10 ? 100 : 0)), 0);
    write_text(a, live, "small", round % 2 ? "odd" : "an even one");
}

/* More rounds than a chain has room for. */
static void a_long_history_stays_right_and_small(void **state)
{
    (void)state;
    struct volume_name live = make_disk("disk_", 2 * MIB_PAGES), last = { "" };
    char name[16] = "", name_before[16];
    for (unsigned round = 0; round < CHAIN_MAX + 4; round++) {
        text_copy(name_before, sizeof name_before, name);
        text_format(name, sizeof name, "%u", round);
        change_somehow(live, round);
        struct volume_name next = make(a, "disk_", &live);
        put_on(name, NULL, next, last);
        if (round > 0)
            drop(name_before);
        collect(b);
        assert_arrives(name, NULL, next);
        last = next;
    }
    CLEANUP(globfree) glob_t chunks = { 0 };
    find_objects(CHUNKS "/*", &chunks);
    off_t total = 0;
    for (size_t i = 0; i < chunks.gl_pathc; i++) {
        struct stat status;
        assert_int_equal(stat(chunks.gl_pathv[i], &status), 0);
        total += status.st_size;
    }
    assert_in_range(total, 1, 2 * 2 * MIB_PAGES * PAGE);
    drop(name);
    collect(b);
    assert_int_equal(count_objects(CHUNKS "/*") + count_objects(UPLOADS "/*") + count_objects(SENTENCES "/*"), 0);
}

static void a_basis_that_was_written_to_or_dropped_is_not_trusted(void **state)
{
    (void)state;
    struct volume_name first = make_disk("disk_", 20);
    put("first", NULL, first);
    scribble(a, first, 3, 1, 1);
    char path[PATH_MAX];
    /* Whatever the clock's grain. */
    assert_int_equal(utimensat(AT_FDCWD, volume_path(a.storage, first, "disk", path), (struct timespec[2]){ 0 }, 0), 0);
    struct volume_name second = make(a, "disk_", &first);
    put_on("second", NULL, second, first);
    assert_arrives("second", NULL, second);

    struct volume_name third = make(a, "disk_", &second);
    drop("second");
    collect(b);
    put_on("third", NULL, third, second);
    assert_arrives("third", NULL, third);
}

static void a_root_image_is_sent_once_and_not_fetched_where_it_is(void **state)
{
    (void)state;
    char path[PATH_MAX], copy[PATH_MAX];
    struct volume_name root = make_disk("root_", 4 * MIB_PAGES);
    struct draft draft = { b.storage };
    assert_int_equal(draft_start(&draft, root, NULL, &err), 0);
    assert_int_equal(file_import(volume_path(a.storage, root, "disk", path), volume_path(b.storage, root, NULL, copy),
                                 "disk", true, &err),
                     0);
    struct volume_name first = make(a, "disk_", &root), second = make(a, "disk_", &root);
    scribble(a, first, 5, 10, 3);
    scribble(a, second, 6, 10, 3);
    assert_true(put("first", &key, first).sent_bytes > 4 * MIB_PAGES * PAGE);
    assert_in_range(put("second", &other_key, second).sent_bytes, 10 * PAGE, 20 * PAGE);
    assert_arrives("first", &key, first);

    /* The other host needs none of the root's chunks. */
    CLEANUP(globfree) glob_t chunks = { 0 };
    find_objects(CHUNKS "/*", &chunks);
    size_t removed = 0;
    for (size_t i = 0; i < chunks.gl_pathc; i++) {
        struct stat status;
        removed += stat(chunks.gl_pathv[i], &status) == 0 && (size_t)status.st_size > CHUNK_BYTES &&
                   unlink(chunks.gl_pathv[i]) == 0;
    }
    assert_int_equal(removed, 4);
    assert_arrives("second", &other_key, second);
}

static bool store_shows(const char *marker)
{
    CLEANUP(globfree) glob_t objects = { 0 };
    find_objects("*/*", &objects);
    bool is_found = false;
    for (size_t i = 0; i < objects.gl_pathc; i++) {
        CLEANUP(buffer_clear) struct buffer stored = read_file(objects.gl_pathv[i]);
        CLEANUP(buffer_clear) struct buffer clear = { 0 };
        if (envelope_open(&(struct envelope){ &sealer_none }, span_of(&stored), CHUNK_BYTES, &clear) == 0)
            is_found |= memmem(clear.data, clear.size, marker, strlen(marker)) != NULL;
        is_found |= memmem(stored.data, stored.size, marker, strlen(marker)) != NULL;
    }
    return is_found;
}

static void what_is_sealed_shows_nothing_and_shares_no_name(void **state)
{
    (void)state;
    struct volume_name volume = make(a, "disk_", NULL);
    write_text(a, volume, "small", "a marker");
    put("sealed", &key, volume);
    assert_false(store_shows("a marker") || store_shows("the note"));
    assert_refused("sealed", &other_key, volume, "another key");
    assert_refused("sealed", NULL, volume, "there is no key");

    size_t count = count_objects(CHUNKS "/*");
    put("other", &other_key, volume);
    put("clear", NULL, volume);
    assert_int_equal(count_objects(CHUNKS "/*"), 3 * count);
    assert_true(store_shows("a marker") && store_shows("the note"));
    assert_refused("clear", &key, volume, "should be sealed");

    /* Nor does it lean on a clear upload, which would then stay. */
    put("sealed", &key, volume);
    drop("clear");
    collect(b);
    assert_false(store_shows("a marker"));
    assert_arrives("sealed", &key, volume);
}

static void damage_each_object(const struct data_key *with)
{
    struct volume_name volume = make_disk("disk_", 2 * MIB_PAGES);
    put("one", with, volume);
    CLEANUP(globfree) glob_t objects = { 0 };
    find_objects("*/*", &objects);
    assert_int_equal(objects.gl_pathc, 4);
    for (size_t i = 0; i < objects.gl_pathc; i++) {
        const char *path = objects.gl_pathv[i];
        CLEANUP(buffer_clear) struct buffer good = read_file(path);
        CLEANUP(buffer_clear) struct buffer other = read_file(objects.gl_pathv[(i + 1) % objects.gl_pathc]);
        const size_t places[] = { 0, 6, 7, good.size / 2, good.size - 1 };
        for (size_t j = 0; j < ARRAY_SIZE(places); j++) {
            good.data[places[j]] ^= 1;
            assert_int_equal(file_write(path, good.data, good.size), 0);
            assert_refused("one", with, volume, "corrupt");
            good.data[places[j]] ^= 1;
        }
        assert_int_equal(file_write(path, other.data, other.size), 0);
        assert_refused("one", with, volume, "corrupt");
        assert_int_equal(file_write(path, good.data, good.size - 1), 0);
        assert_refused("one", with, volume, "corrupt");
        assert_int_equal(file_write(path, good.data, good.size), 0);
    }
    assert_arrives("one", with, volume);
}

static void damage_to_a_clear_bundle_is_found(void **state)
{
    (void)state;
    damage_each_object(NULL);
}

static void damage_to_a_sealed_bundle_is_found(void **state)
{
    (void)state;
    damage_each_object(&key);
}

/* By someone who can write to the store, and who mends the bundle's plain digest. */
static void a_sealed_bundle_cannot_be_given_other_volumes(void **state)
{
    (void)state;
    struct sealer sealer;
    struct contents contents = { 1, { { { "disk_1" }, { { 1 } } } } }, found;
    CLEANUP(buffer_clear) struct buffer bytes = { 0 };
    CLEANUP(buffer_clear) struct buffer note = { 0 };
    assert_int_equal(sealer_init(&sealer, &key), 0);
    assert_int_equal(contents_encode("one", &contents, &sealer, (struct span){ 0 }, &bytes), 0);
    assert_int_equal(contents_decode("one", span_of(&bytes), &sealer, &found, &note, &err), 0);

    *(uint8_t *)memmem(bytes.data, bytes.size, &contents.volumes[0].index, HASH_BYTES) = 2;
    struct span packed = { bytes.data, bytes.size - HASH_BYTES };
    assert_int_equal(sealer_hash(&sealer_none, (struct span){ (const uint8_t *)"one", 4 }, packed,
                                 (struct hash *)(bytes.data + packed.size)),
                     0);
    assert_int_equal(contents_decode("one", span_of(&bytes), NULL, &found, NULL, &err), 0);
    assert_true(contents_decode("one", span_of(&bytes), &sealer, &found, &note, &err) < 0);
}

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

static void a_store_that_is_not_mounted_is_not_an_empty_one(void **state)
{
    (void)state;
    assert_int_equal(fetch(b, "one", NULL), -ENOENT);
    assert_int_equal(rmdir(store_dir), 0);
    assert_true(fetch(b, "one", NULL) < 0);
    assert_int_equal(err.kind, ERROR_UNAVAILABLE);
    assert_true(try_put(a, "one", NULL, (struct blob_volume){ { "" } }, NULL, &err) < 0);
    assert_contains(err.message, store_dir);
}

static int mount_top(void **state)
{
    (void)state;
    btrfs_mount(top, "2G");
    return 0;
}

static int unmount_top(void **state)
{
    (void)state;
    return btrfs_unmount(top);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_hosts, close_hosts)

int main(void)
{
    if (!btrfs_isolate())
        return 1;
    const struct CMUnitTest tests[] = {
        TEST(a_volume_arrives_as_it_was),
        TEST(scattered_changes_cost_at_most_twice_their_size),
        TEST(a_long_history_stays_right_and_small),
        TEST(a_basis_that_was_written_to_or_dropped_is_not_trusted),
        TEST(a_root_image_is_sent_once_and_not_fetched_where_it_is),
        TEST(what_is_sealed_shows_nothing_and_shares_no_name),
        TEST(damage_to_a_clear_bundle_is_found),
        TEST(damage_to_a_sealed_bundle_is_found),
        cmocka_unit_test(a_sealed_bundle_cannot_be_given_other_volumes),
        TEST(an_upload_just_before_the_sentence_keeps_its_chunks),
        TEST(an_upload_just_before_the_deletions_keeps_clear_of_them),
        TEST(a_collector_waits_for_an_upload_under_way),
        TEST(an_upload_that_was_taken_for_dead_fails),
        TEST(nothing_is_collected_while_a_bundle_cannot_be_read),
        TEST(a_store_that_is_not_mounted_is_not_an_empty_one),
    };
    return cmocka_run_group_tests(tests, mount_top, unmount_top);
}
