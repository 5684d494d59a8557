/* Two hosts, each with a pool on a real btrfs, and a store in a directory. */
#pragma once

#include "lib/cleanup.h"
#include "services/vmm-worker/blob/internal.h"
#include "services/vmm-worker/storage/file.h"
#include "tests/unit/services/vmm-worker/btrfs.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#define WAIT deadline_in(120000)
#define PAGE BLOB_PAGE_BYTES
#define MIB_PAGES ((size_t)256)
#define TEST(name) cmocka_unit_test_setup_teardown(name, open_hosts, close_hosts)

struct host {
    char dir[64];
    struct storage *storage;
    struct blob_store *store;
};

/* What names no host is done on `a`, and arrives on `b`. */
extern struct host a, b;
extern char store_dir[64];
extern struct blob_settings settings;
extern struct error err;

int open_hosts(void **state);
int close_hosts(void **state);

int open_file(struct host host, struct volume_name volume, const char *name);

/* Random pages, `stride` apart. */
void scribble(struct host host, struct volume_name volume, size_t first, size_t count, size_t stride);
void write_text(struct host host, struct volume_name volume, const char *name, const char *text);
struct volume_name make(struct host host, const char *prefix, const struct volume_name *source);
struct volume_name make_disk(const char *prefix, size_t page_count);

int try_put(struct host host, const char *name, const struct data_key *with, struct blob_volume volume,
            struct blob_tally *tally, struct error *failure);
struct blob_tally put_on(const char *name, const struct data_key *with, struct volume_name volume,
                         struct volume_name basis);
struct blob_tally put(const char *name, const struct data_key *with, struct volume_name volume);
int fetch(struct host host, const char *name, const struct data_key *with);

struct buffer read_file(const char *path);
void assert_arrives(const char *name, const struct data_key *with, struct volume_name volume);
void find_objects(const char *pattern, glob_t *out);
size_t count_objects(const char *pattern);
size_t collect(struct host host);
void drop(const char *name);

int mount_top(void **state);
int unmount_top(void **state);
