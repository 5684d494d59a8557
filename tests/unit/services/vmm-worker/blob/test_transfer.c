/* What is put into the store arrives as it was, at little cost, or is refused. */
#include "tests/unit/services/vmm-worker/blob/hosts.h"

static const struct data_key key = { true, { 1 } }, other_key = { true, { 2 } };

static void assert_refused(const char *name, const struct data_key *with, struct volume_name volume, const char *words)
{
    assert_true(fetch(b, name, with) < 0);
    assert_int_equal(err.kind, ERROR_PRECONDITION);
    assert_contains(err.message, words);
    assert_false(volume_exists(b.storage, volume));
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
        TEST(a_store_that_is_not_mounted_is_not_an_empty_one),
    };
    return cmocka_run_group_tests(tests, mount_top, unmount_top);
}
