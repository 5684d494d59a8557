/* What the files of blob/ share. */
#pragma once

#include "services/vmm-worker/blob/layout.h"
#include "services/vmm-worker/blob/objects.h"

#include <stdatomic.h>
#include <sys/queue.h>
#include <sys/types.h>

/* The store's directories. */
#define BUNDLES "bundles"
#define CHUNKS "chunks"
#define UPLOADS "uploads"
#define SENTENCES "condemned"

struct collector {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    bool has_thread;
    bool should_stop;
    uint64_t wanted_at_ms;   /* Of the latest drop that no collection has seen, or 0. */
    uint64_t due_ms;         /* When the collection for those drops begins. */
    char reminder[PATH_MAX]; /* The file that holds `due_ms` for the next worker, until that collection is done. */
};

/* The volumes that are being fetched. */
struct arrivals {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    LIST_HEAD(, arrival) list;
};

struct arrival {
    struct volume_name volume;
    LIST_ENTRY(arrival) link;
};

struct blob_store {
    const struct blob_settings *settings;
    struct objects *objects;
    char host_name[NAME_SIZE];
    char run[ID_SIZE]; /* Tells this process's uploads from those of the host's last worker. */
    pthread_mutex_t base_lock;
    struct arrivals arrivals;
    struct collector collector;
};

struct object_name {
    char text[OBJECT_NAME_SIZE];
};

/* store.c */

/* Refuses a malformed name. */
int object_of_bundle(const char *name, struct object_name *out, struct error *err);

/* hashes.c: a set is a buffer of `struct hash`. */

/* Reads the hash that a name ends with. */
bool hash_parse_end(const char *name, struct hash *out);

size_t hashes_count(const struct buffer *set);
void hashes_sort(struct buffer *set);

/* Its place in a sorted set, or -1. */
ssize_t hashes_find(const struct buffer *set, const struct hash *hash);

/* upload.c */

/* One upload, of which collectors have notice. Declare as `CLEANUP(upload_end) struct upload upload = { 0 };`. */
struct upload {
    struct blob_store *store;
    struct storage *storage;
    struct deadline deadline;
    struct object_name notice;
    struct buffer condemned; /* The chunks that it must not count on. */
    bool is_repair;
    atomic_uint_least64_t read_bytes, changed_bytes, sent_bytes;
};

#define SENTENCE_CHUNKS_MAX ((size_t)65536)

int upload_begin(struct upload *upload, struct blob_store *store, struct storage *storage, struct deadline deadline,
                 struct error *err);

/* Returns 1 if its notice is still there, 0 with an error if a collector has taken it for dead, or a negative errno. */
int upload_is_alive(const struct upload *upload, struct error *err);
void upload_end(struct upload *upload);

/* chunk.c */

struct object_name object_of_chunk(const struct hash *name);

/* Sends it unless the store has it. */
int chunk_put(struct upload *upload, const struct sealer *sealer, struct span content, struct hash *out,
              struct error *err);

/* What it gives has been held against its name. */
int chunk_get(struct blob_store *store, const struct sealer *sealer, const struct hash *name, size_t max_bytes,
              struct buffer *out, struct deadline deadline, struct error *err);

/* chain.c */

#define CHAIN_MAX 32

/* A volume as the store has it. Declare as `CLEANUP(chain_clear) struct chain chain = { 0 };`. */
struct chain {
    size_t length;
    struct hash indexes[CHAIN_MAX]; /* Its own first, then each one's parent. */
    struct layout layout;
};

int chain_load(struct blob_store *store, const struct hash *index, struct chain *out, struct deadline deadline,
               struct error *err);

/* Writes the index of a layout, on top of a chain that may be empty. */
int chain_extend(struct upload *upload, const struct chain *chain, const struct layout *layout, struct hash *out,
                 struct error *err);

/* Whether it needs any chunk of a sorted set. With `is_needed` it also sets the flag at each such chunk's place. */
bool chain_needs_any(const struct chain *chain, const struct buffer *set, bool *is_needed);
void chain_clear(struct chain *chain);

/* local.c */

/* A volume of this host, open for reading. Declare as `CLEANUP(local_clear) struct local local = { 0 };`. */
struct local {
    struct volume_name name;
    char path[PATH_MAX];
    size_t file_count;
    struct local_file {
        struct file_facts facts;
        int fd;
    } files[LAYOUT_FILES_MAX]; /* By name. */
    struct hash stamp;         /* Changes with any write to them. */
};

/* What a volume remembers of its last upload or download. A clone inherits it. */
struct mark {
    struct volume_name volume;
    struct hash stamp;
    struct hash index;
    struct hash fingerprint; /* Of the key. */
    char bundle[BLOB_NAME_SIZE];
};

int local_open(const struct storage *storage, struct volume_name name, struct local *out, struct error *err);
void local_clear(struct local *local);

/* -1 if it has no such file. */
int local_find_fd(const struct local *local, const char *name);

/* True if the mark is the volume's own, and still true. Otherwise it names the volume that it came from, or none. */
bool local_read_mark(const struct local *local, struct mark *out);

/* Without a mark the next upload only costs more, so a failure is logged. */
void local_write_mark(const struct local *local, const char *bundle, const struct hash *index,
                      const struct sealer *sealer);

/* basis.c */

/* What an upload starts from: all zeros for nothing. Declare with `CLEANUP(basis_clear)`. */
struct basis {
    struct local local;
    struct chain chain;
};

/* The operator's kernels and templates, which every host has, or has the like of. */
bool volume_is_base(struct volume_name volume);

/* Takes the first that the store still has of: the volume itself, the one that is named, the one that it was cloned
 * from, and the base that it shares most with, which is uploaded if need be. */
int basis_choose(struct upload *upload, const struct sealer *sealer, const struct local *volume,
                 struct volume_name named, struct basis *out, struct error *err);

/* Makes sure that the store has a base. */
int basis_of_base(struct upload *upload, struct volume_name base, struct basis *out, struct error *err);
void basis_clear(struct basis *basis);

/* pack.c */

/* Sends the pages that differ from the basis, and the index. */
int pack_volume(struct upload *upload, const struct sealer *sealer, const struct local *volume, bool is_template,
                const struct basis *basis, struct hash *index, struct error *err);

/* contents.c */

struct contents {
    size_t count;
    struct content {
        struct volume_name name;
        struct hash index;
    } volumes[BLOB_VOLUMES_MAX];
};

/* A bundle's bytes. Decoding does no I/O; with no `note` it needs no key, and then only finds accidental damage. */
int contents_encode(const char *name, const struct contents *contents, const struct sealer *sealer, struct span note,
                    struct buffer *out);
int contents_decode(const char *name, struct span bytes, const struct sealer *sealer, struct contents *out,
                    struct buffer *note, struct error *err);

/* bundle.c */

/* ERROR_NOT_FOUND if there is none. `sealer` and `note` may both be NULL. */
int bundle_read(struct blob_store *store, const char *name, const struct sealer *sealer, struct contents *out,
                struct buffer *note, struct deadline deadline, struct error *err);

/* An upload with no volumes needs no notice. */
int bundle_write(struct upload *upload, const char *name, const struct contents *contents, const struct sealer *sealer,
                 struct span note, struct error *err);

struct bundle {
    struct blob_store *store;
    char name[BLOB_NAME_SIZE];
    struct sealer sealer;
    struct contents contents;
    struct buffer note;
};

/* collector.c */

/* Some chunks may have become needless: a collection follows, after store.collect_interval. */
void collector_expect(struct blob_store *store);

/* Takes up the collection that the host's last worker left undone, if there is one. */
void collector_resume(struct blob_store *store, const char *state_dir);
void collector_stop(struct collector *collector);
