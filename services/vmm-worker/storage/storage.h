/* The storage pool: btrfs subvolumes, called volumes and known by name. It may be used from any thread. */
#pragma once

#include "lib/buffer.h"
#include "lib/error.h"
#include "lib/id.h"

#include <limits.h>
#include <stdint.h>

/* The one file of a volume that is a disk. */
#define VOLUME_DISK_FILE "disk"

/* Empty text means none. */
struct volume_name {
    char text[ID_SIZE];
};

struct storage;

/* `reserve_bytes` are held back until the pool is full, so that there is then room to delete. */
int storage_open(const char *pool_dir, uint64_t reserve_bytes, struct storage **out, struct error *err);
void storage_freep(struct storage **storage);

/* Fails with "no space" unless the pool can take that much more, and a margin. */
int storage_check_room(struct storage *storage, uint64_t size_bytes, struct error *err);

/* For a database that shares the pool's file system. Gives up the reserve if that is full, and says whether it did. */
bool storage_yield_reserve(const char *pool_dir);

/* Passes a result on. For -ENOSPC it makes the message plain and lets go of the reserve. */
int storage_explain(struct storage *storage, int result, struct error *err);

/* The names of all volumes, in an array from malloc. */
int storage_list(const struct storage *storage, struct volume_name **out, size_t *count, struct error *err);

struct volume_name volume_name_new(const char *prefix);
bool volume_name_equals(struct volume_name a, struct volume_name b);

/* Of a file in the volume, or with NULL of the volume. Returns `out`. */
char *volume_path(const struct storage *storage, struct volume_name volume, const char *file, char out[PATH_MAX]);

bool volume_exists(const struct storage *storage, struct volume_name volume);

/* A volume that is being made. It is removed unless it is kept.
 * Declare as `CLEANUP(draft_clear) struct draft draft = { storage };`. */
struct draft {
    struct storage *storage;
    struct volume_name name;
};

/* Starts as a snapshot of `source`, or empty if that is NULL. */
int draft_start(struct draft *draft, struct volume_name name, const struct volume_name *source, struct error *err);
struct volume_name draft_keep(struct draft *draft);
void draft_clear(struct draft *draft);

/* Makes the volume with `fill` unless it exists. It appears whole and durable, or not at all. */
typedef int volume_fill_fn(const void *context, const char *directory, struct error *err);
int volume_ensure(struct storage *storage, struct volume_name volume, volume_fill_fn *fill, const void *context,
                  struct error *err);

/* The same, starting from a snapshot of `source` unless that is NULL. */
int volume_ensure_from(struct storage *storage, struct volume_name volume, const struct volume_name *source,
                       volume_fill_fn *fill, const void *context, struct error *err);

/* Makes its files durable. */
int volume_flush(const struct storage *storage, struct volume_name volume, struct error *err);

/* Drops its files from the page cache, where they are clean and not mapped. */
void volume_evict(const struct storage *storage, struct volume_name volume);

/* One that is absent is no error. */
int volume_remove(struct storage *storage, struct volume_name volume, struct error *err);

/* The same, but a failure is only logged. */
void volume_discard(struct storage *storage, struct volume_name volume);

/* The struct volume_name of each whose removal has found no room since the last call, for buffer_clear(). */
struct buffer storage_take_leftovers(struct storage *storage);
