/* The blob store: what must outlast a host, or be kept sealed. docs/store.md has the format.
 *
 * It holds bundles. A bundle has a name, a note of the caller's, and the content of some volumes; it appears whole and
 * durable, or not at all. Every call blocks, and may come from any thread. A store that cannot be reached in time is
 * ERROR_UNAVAILABLE. Damage, and a wrong key, are ERROR_PRECONDITION. A key that is NULL, or not set, means in the
 * clear. */
#pragma once

#include "lib/config.h"
#include "lib/data_key.h"
#include "lib/deadline.h"
#include "lib/reader.h"
#include "services/vmm-worker/storage/storage.h"

#define BLOB_VOLUMES_MAX 4
#define BLOB_NOTE_MAX_BYTES ((size_t)64 << 20)

/* A name is words of A-Za-z0-9._- between slashes, and none starts with a dot. No name may be a directory of another.
 */
#define BLOB_NAME_SIZE 256

/* The [store] section of the configuration. */
struct blob_settings {
    const char *url; /* Empty, a directory, or http(s)://HOST/BUCKET[/PREFIX]. */
    const char *access_key;
    const char *secret_key;
    const char *region;
    const char *ca_file;
    uint64_t timeout_ms;          /* For one request. */
    uint64_t collect_interval_ms; /* From a drop to the collection that follows. */
    uint64_t collect_grace_ms;    /* An upload that has lasted this long is taken for dead. */
};

struct config_section blob_settings_section(struct blob_settings *settings);

struct blob_store;

/* It touches nothing until it is used. With no URL it is `state_dir`/store. The settings must outlast it. */
int blob_store_open(const struct blob_settings *settings, const char *state_dir, const char *host_name,
                    struct blob_store **out, struct error *err);
void blob_store_freep(struct blob_store **store);

/* Whether the operator has named a store, which other hosts are then taken to see too. */
bool blob_store_is_shared(const struct blob_store *store);

struct blob_volume {
    struct volume_name name; /* Nothing may write to it meanwhile. An empty name is passed over. */
    /* Optional: a relative that this host has put or fetched, and has not written to since. Only what differs from it
     * is read and sent, provided that its bundle is still there. Otherwise the template that it came from serves. */
    struct volume_name basis;
};

struct blob_put {
    const char *name;
    const struct data_key *key; /* The operator's own kernels and templates are never sealed. */
    bool is_template;           /* It is clear, and sealed bundles may build on it. */
    bool is_repair;             /* It builds on nothing but a template, and writes over the chunks that it finds. */
    struct span note;
    struct storage *storage; /* Needed only with volumes. */
    struct blob_volume volumes[BLOB_VOLUMES_MAX];
};

struct blob_tally {
    uint64_t read_bytes;    /* Of the volumes' files. */
    uint64_t changed_bytes; /* The pages that differed from the basis. */
    uint64_t sent_bytes;    /* All that was written to the store. */
};

/* Replaces any bundle of that name. After a failure the name may have either, so give each version of something a new
 * name, record it, and then drop the old one. `tally` may be NULL. */
int blob_put(struct blob_store *store, const struct blob_put *put, struct deadline deadline, struct blob_tally *tally,
             struct error *err);

struct bundle;

/* ERROR_NOT_FOUND (-ENOENT) if there is none. The key must be the one that it was put with, or NULL if it had none: a
 * clear bundle in the place of a sealed one is refused. */
int bundle_open(struct blob_store *store, const char *name, const struct data_key *key, struct deadline deadline,
                struct bundle **out, struct error *err);
void bundle_freep(struct bundle **bundle);

/* It lasts as long as the bundle. */
struct span bundle_note(const struct bundle *bundle);

/* Makes each of its volumes that this host lacks, under the name that it was put with: verified, durable, and with the
 * marks of file_seal() that it had. Hold the names first. Run a VM on a clone of a disk, and the disk itself can be the
 * next basis. */
int bundle_fetch(const struct bundle *bundle, struct storage *storage, struct deadline deadline, struct error *err);

/* Returns 1, 0 or a negative errno. */
int blob_exists(struct blob_store *store, const char *name, struct deadline deadline, struct error *err);

/* One that is absent is no error. Chunks that no bundle needs any longer are collected later. */
int blob_drop(struct blob_store *store, const char *name, struct deadline deadline, struct error *err);

/* Visits, in no order, the full names of the bundles below `directory`, which has no slash at its end
 * and is empty for all. A negative
 * result of `visit` ends it. */
int blob_list(struct blob_store *store, const char *directory,
              int (*visit)(void *context, const char *name, struct error *err), void *context, struct deadline deadline,
              struct error *err);

/* Deletes the chunks that no bundle needs, now. It is safe beside any host's uploads and collections. */
int blob_collect(struct blob_store *store, struct deadline deadline, size_t *deleted_count, struct error *err);
