/* Volumes and the template cache, on a small btrfs of the test's own. Baking is faked: it writes files. */
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "services/vmm-worker/storage/file.h"
#include "services/vmm-worker/template/cache.h"
#include "tests/unit/services/vmm-worker/btrfs.h"

#include <fcntl.h>
#include <sys/stat.h>

#define RESERVE_BYTES (32 << 20)
#define WAIT deadline_in(60000)

static char pool_dir[BTRFS_DIR_SIZE];
static struct storage *storage;
static struct error err;
static int bake_count;

static int mount_pool(void **state)
{
    (void)state;
    btrfs_mount(pool_dir, "300M");
    bake_count = 0;
    return storage_open(pool_dir, RESERVE_BYTES, &storage, &err);
}

static int unmount_pool(void **state)
{
    (void)state;
    storage_freep(&storage);
    return btrfs_unmount(pool_dir);
}

static size_t volume_count(void)
{
    CLEANUP(freep) struct volume_name *names = NULL;
    size_t count = 0;
    assert_int_equal(storage_list(storage, &names, &count, &err), 0);
    return count;
}

static bool exists(struct volume_name volume)
{
    return volume_exists(storage, volume);
}

static void put(struct volume_name volume, const char *file, const char *text)
{
    char path[PATH_MAX];
    assert_int_equal(fs_replace(volume_path(storage, volume, file, path), text, strlen(text), 0644), 0);
}

static void a_pool_that_is_not_btrfs_is_refused(void **state)
{
    (void)state;
    struct storage *other = NULL;
    assert_int_equal(storage_open("/proc", 0, &other, &err), -EINVAL);
    assert_contains(err.message, "must be on btrfs");
}

static int fail_half_way(const void *context, const char *directory, struct error *failure)
{
    return file_import(context, directory, "copy", false, failure);
}

static void a_volume_that_is_not_finished_is_not_left(void **state)
{
    (void)state;
    struct volume_name name = { "wanted" };
    assert_int_equal(volume_ensure(storage, name, fail_half_way, "/no/such/image", &err), -ENOENT);
    assert_int_equal(volume_count(), 0);
    assert_int_equal(volume_ensure(storage, name, fail_half_way, "/bin/sh", &err), 0);
    assert_int_equal(volume_ensure(storage, name, fail_half_way, "/no/such/image", &err), 0);
    assert_int_equal(volume_count(), 1);
}

static void a_disk_grows_and_never_shrinks(void **state)
{
    (void)state;
    char path[PATH_MAX];
    struct stat status;
    CLEANUP(draft_clear) struct draft disk = { storage };
    assert_int_equal(draft_start(&disk, volume_name_new("disk_"), NULL, &err), 0);
    put(disk.name, VOLUME_DISK_FILE, "data");

    assert_int_equal(disk_grow(volume_path(storage, disk.name, VOLUME_DISK_FILE, path), 9, &err), 0);
    assert_int_equal(disk_grow(path, 8, &err), -EINVAL);
    assert_contains(err.message, "disk_mib is 8, but the disk has 9 MiB");
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_size, 9 << 20);
}

static void a_full_pool_says_so_and_recovers_after_a_delete(void **state)
{
    (void)state;
    char path[PATH_MAX];
    struct draft hog = { storage };
    assert_int_equal(storage_check_room(storage, 0, &err), 0);
    assert_int_equal(draft_start(&hog, volume_name_new("disk_"), NULL, &err), 0);
    int fd = open(volume_path(storage, hog.name, VOLUME_DISK_FILE, path), O_WRONLY | O_CREAT, 0600);
    for (off_t at = 0; fallocate(fd, 0, at, 1 << 20) == 0;)
        at += 1 << 20;
    close(fd);

    /* The second time, what the reserve gave up must not count as room. */
    for (int i = 0; i < 2; i++) {
        assert_int_equal(storage_check_room(storage, 0, &err), -ENOSPC);
        assert_int_equal(err.kind, ERROR_CAPACITY);
        assert_contains(err.message, "no space");
    }
    put(hog.name, "late", "a running guest can still write");

    assert_int_equal(volume_remove(storage, hog.name, &err), 0);
    assert_int_equal(volume_remove(storage, hog.name, &err), 0);
    assert_int_equal(storage_check_room(storage, 0, &err), 0);
    struct stat status;
    text_format(path, sizeof path, "%s/reserve", pool_dir);
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_size, RESERVE_BYTES);
}

static int fake_bake(void *host, const struct template *template, struct deadline deadline, struct error *failure)
{
    (void)deadline;
    struct draft image = { storage };
    struct draft disk = { storage };
    assert_int_equal(draft_start(&image, template->image, NULL, failure), 0);
    assert_int_equal(draft_start(&disk, template->disk, NULL, failure), 0);
    put(image.name, IMAGE_STATE_FILE, "state");
    put(image.name, IMAGE_MEMORY_FILE, "");

    char path[PATH_MAX];
    struct manifest manifest = *(const struct manifest *)host;
    manifest.size = template->size;
    text_copy(manifest.template_key, sizeof manifest.template_key, template->key);
    assert_int_equal(truncate(volume_path(storage, image.name, IMAGE_MEMORY_FILE, path), 1 << 20), 0);
    bake_count++;
    return manifest_seal(&manifest, volume_path(storage, image.name, NULL, path), failure);
}

static void ignore_change(void *context)
{
    (void)context;
}

static struct catalog catalog = { { "kernel_a" }, 1, { { "base", "sha256:aa", { "root_a" }, 100 << 20 } } };

static struct template_cache *open_cache(const char *vmm_version)
{
    static struct manifest host = { "qemu", "tcg", "", "A CPU" };
    text_copy(host.vmm_version, sizeof host.vmm_version, vmm_version);
    if (!exists(catalog.roots[0].volume))
        assert_int_equal(draft_start(&(struct draft){ storage }, catalog.roots[0].volume, NULL, &err), 0);
    struct template_source source = { storage, &catalog, host, "", 2, fake_bake, ignore_change, &host };
    struct template_cache *cache = NULL;
    assert_int_equal(template_cache_open(&source, &cache, &err), 0);
    return cache;
}

static struct template acquire(struct template_cache *cache, unsigned vcpus)
{
    struct template template;
    assert_int_equal(
        template_acquire(cache, catalog.roots, (struct machine_size){ vcpus, 1, 100 }, WAIT, &template, &err), 0);
    return template;
}

static void the_cache_drops_the_least_recently_used_that_nothing_holds(void **state)
{
    (void)state;
    CLEANUP(template_cache_freep) struct template_cache *cache = open_cache("7.2.1");
    template_cache_start(cache);
    struct template held = acquire(cache, 1);
    struct template idle = acquire(cache, 2);
    template_release(cache, acquire(cache, 2).image);
    template_release(cache, idle.image);
    assert_int_equal(bake_count, 2);

    struct template newest = acquire(cache, 3);
    assert_true(exists(held.image) && exists(newest.image));
    assert_false(exists(idle.image) || exists(idle.disk));

    struct template none;
    assert_int_equal(template_acquire(cache, catalog.roots, (struct machine_size){ 1, 1, 99 }, WAIT, &none, &err),
                     -EINVAL);
    assert_contains(err.message, "disk_mib is 99, but the template \"base\" needs at least 100");
}

static void an_upgrade_remakes_a_template_and_keeps_the_old_while_it_is_mapped(void **state)
{
    (void)state;
    CLEANUP(template_cache_freep) struct template_cache *first = open_cache("7.2.1");
    struct template old = acquire(first, 1);
    CLEANUP(template_cache_freep) struct template_cache *restarted = open_cache("7.2.1");
    assert_true(volume_name_equals(acquire(restarted, 1).image, old.image));

    CLEANUP(template_cache_freep) struct template_cache *upgraded = open_cache("7.2.2");
    assert_true(template_hold(upgraded, old.image));
    template_cache_start(upgraded);
    assert_false(volume_name_equals(acquire(upgraded, 1).image, old.image));
    assert_true(exists(old.image));

    template_release(upgraded, old.image);
    assert_false(exists(old.image) || exists(old.disk));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, mount_pool, unmount_pool)

int main(void)
{
    if (!btrfs_isolate())
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pool_that_is_not_btrfs_is_refused),
        TEST(a_volume_that_is_not_finished_is_not_left),
        TEST(a_disk_grows_and_never_shrinks),
        TEST(a_full_pool_says_so_and_recovers_after_a_delete),
        TEST(the_cache_drops_the_least_recently_used_that_nothing_holds),
        TEST(an_upgrade_remakes_a_template_and_keeps_the_old_while_it_is_mapped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
