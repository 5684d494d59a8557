#include "tests/unit/services/vmm-worker/blob/hosts.h"

#include "lib/random.h"

static char top[BTRFS_DIR_SIZE];
struct host a, b;
char store_dir[64];
struct blob_settings settings;
struct error err;

static void open_host(struct host *host, const char *name, int number)
{
    text_format(host->dir, sizeof host->dir, "%s/%d%s", top, number, name);
    assert_int_equal(mkdir(host->dir, 0700), 0);
    assert_int_equal(storage_open(host->dir, 0, &host->storage, &err), 0);
    assert_int_equal(blob_store_open(&settings, host->dir, name, &host->store, &err), 0);
}

int open_hosts(void **state)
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

int close_hosts(void **state)
{
    (void)state;
    blob_store_freep(&a.store);
    blob_store_freep(&b.store);
    storage_freep(&a.storage);
    storage_freep(&b.storage);
    return fs_remove_tree(store_dir);
}

int open_file(struct host host, struct volume_name volume, const char *name)
{
    char path[PATH_MAX];
    int fd = open(volume_path(host.storage, volume, name, path), O_RDWR | O_CLOEXEC);
    return fd >= 0 ? fd : file_create(AT_FDCWD, path, strcmp(name, "disk") == 0);
}

void scribble(struct host host, struct volume_name volume, size_t first, size_t count, size_t stride)
{
    CLEANUP(closep) int fd = open_file(host, volume, "disk");
    for (size_t i = 0; i < count; i++) {
        uint8_t page[PAGE];
        random_fill(page, sizeof page);
        assert_int_equal(file_write_at(fd, page, sizeof page, (first + i * stride) * PAGE), 0);
    }
}

void write_text(struct host host, struct volume_name volume, const char *name, const char *text)
{
    char path[PATH_MAX];
    assert_int_equal(file_write(volume_path(host.storage, volume, name, path), text, strlen(text)), 0);
}

struct volume_name make(struct host host, const char *prefix, const struct volume_name *source)
{
    struct draft draft = { host.storage };
    assert_int_equal(draft_start(&draft, volume_name_new(prefix), source, &err), 0);
    return draft_keep(&draft);
}

struct volume_name make_disk(const char *prefix, size_t page_count)
{
    struct volume_name volume = make(a, prefix, NULL);
    scribble(a, volume, 0, page_count, 1);
    return volume;
}

int try_put(struct host host, const char *name, const struct data_key *with, struct blob_volume volume,
            struct blob_tally *tally, struct error *failure)
{
    struct blob_put put = { name, with, .note = { (const uint8_t *)"the note", 8 }, host.storage, { volume } };
    return blob_put(host.store, &put, WAIT, tally, failure);
}

struct blob_tally put_on(const char *name, const struct data_key *with, struct volume_name volume,
                         struct volume_name basis)
{
    struct blob_tally tally = { 0 };
    if (try_put(a, name, with, (struct blob_volume){ volume, basis }, &tally, &err) < 0)
        fail_msg("%s", err.message);
    return tally;
}

struct blob_tally put(const char *name, const struct data_key *with, struct volume_name volume)
{
    return put_on(name, with, volume, (struct volume_name){ "" });
}

int fetch(struct host host, const char *name, const struct data_key *with)
{
    CLEANUP(bundle_freep) struct bundle *bundle = NULL;
    int r = bundle_open(host.store, name, with, WAIT, &bundle, &err);
    if (r < 0)
        return r;
    assert_memory_equal(bundle_note(bundle).data, "the note", 8);
    return bundle_fetch(bundle, host.storage, WAIT, &err);
}

struct buffer read_file(const char *path)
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

void assert_arrives(const char *name, const struct data_key *with, struct volume_name volume)
{
    assert_int_equal(volume_remove(b.storage, volume, &err), 0);
    if (fetch(b, name, with) < 0)
        fail_msg("%s", err.message);
    assert_same_on_both(volume);
}

void find_objects(const char *pattern, glob_t *out)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/%s", store_dir, pattern);
    (void)glob(path, 0, NULL, out);
}

size_t count_objects(const char *pattern)
{
    CLEANUP(globfree) glob_t found = { 0 };
    find_objects(pattern, &found);
    return found.gl_pathc;
}

size_t collect(struct host host)
{
    size_t count = 0;
    if (blob_collect(host.store, WAIT, &count, &err) < 0)
        fail_msg("%s", err.message);
    return count;
}

void drop(const char *name)
{
    assert_int_equal(blob_drop(a.store, name, WAIT, &err), 0);
}

int mount_top(void **state)
{
    (void)state;
    btrfs_mount(top, "2G");
    return 0;
}

int unmount_top(void **state)
{
    (void)state;
    return btrfs_unmount(top);
}
