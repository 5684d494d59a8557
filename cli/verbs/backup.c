/* The verbs that keep a pool's control state safe: its backup, and the key that seals it. */
#include "cli/output/print.h"
#include "cli/output/report.h"
#include "cli/pool/authority.h"
#include "cli/pool/backup_file.h"
#include "cli/pool/operator_bus.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"
#include "lib/master_keys.h"
#include "lib/text.h"
#include "proto/broker.pb-c.h"
#include "proto/records.pb-c.h"
#include "proto/scheduler.pb-c.h"
#include "proto/template.pb-c.h"

#include <inttypes.h>
#include <string.h>

#define BUCKETS_MS 60000
#define ROTATION_MS 600000

static const struct command_option option_lost_host = { "lost-host", 0, OPTION_TEXT, "HOST",
                                                        "Also restore what a host had that will not come back" };

/* A host that lives puts its own records back, and an old copy would bring back what has been deleted since. */
static const struct kept {
    enum bucket_name bucket;
    bool is_of_host;
    const ProtobufCMessageDescriptor *type; /* Whose member `host` says which. Otherwise the key does. */
} kept[] = {
    { BUCKET_BROKER },
    { BUCKET_TENANTS },
    { BUCKET_KEYS },
    { BUCKET_USAGE },
    { BUCKET_DEPOTS },
    { BUCKET_SNAPSHOTS, true, &bus__snapshot__descriptor },
    { BUCKET_SANDBOXES, true, &bus__sandbox__descriptor },
    { BUCKET_OWNERS, true, &bus__owner__descriptor },
    { BUCKET_HOSTS, true },
    { BUCKET_LEASES, true },
};

static int buckets_connect(const struct arguments *args, struct bus **out, struct error *err)
{
    int r = operator_bus_connect(args, out, err);
    return r < 0 ? r : buckets_open(*out, deadline_in(BUCKETS_MS), err);
}

static int backup_write(struct bus *bus, struct backup_writer *writer, struct error *err)
{
    int r = backup_begin(writer, err);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(kept); i++) {
        writer->bucket = kept[i].bucket;
        r = bucket_each(bus, writer->bucket, backup_add, writer, err);
    }
    if (r == 0 && (r = backup_end(writer, err)) == 0 && (fflush(writer->file) != 0 || fsync(fileno(writer->file)) < 0))
        return error_errno(err, -errno, "cannot write the backup");
    return r;
}

static int run_backup(const struct arguments *args, struct error *err)
{
    const char *path = args->operands[0];
    CLEANUP(bus_freep) struct bus *bus = NULL;
    int r = buckets_connect(args, &bus, err);
    if (r < 0)
        return r;
    struct path draft;
    int fd = text_format(draft.text, sizeof draft.text, "%s.XXXXXX", path) < 0 ? -1 : mkstemp(draft.text);
    CLEANUP(fclosep) FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!file)
        return error_errno(err, -errno, "cannot write beside %s", path);

    struct backup_writer writer = { file };
    r = backup_write(bus, &writer, err);
    if (r == 0 && rename(draft.text, path) < 0)
        r = error_errno(err, -errno, "cannot replace %s", path);
    if (r < 0)
        (void)unlink(draft.text);
    else
        print_line("%s holds %zu records", path, writer.record_count);
    return r;
}

struct restoration {
    const struct arguments *args;
    struct bus *bus;
    size_t restored_count, present_count;
};

static bool is_lost(const struct arguments *args, const char *host)
{
    size_t position = 0;
    for (const char *lost; (lost = arguments_next(args, &option_lost_host, &position));)
        if (strcmp(lost, host) == 0)
            return true;
    return false;
}

static bool is_wanted(const struct arguments *args, const struct kept *kind, const char *key, ProtobufCBinaryData value)
{
    /* Where templates are in the blob store, the newest copy there is found by itself, and an old name is gone. */
    if (kind->bucket == BUCKET_DEPOTS) {
        CLEANUP(message_freep) Bus__Catalogue *catalogue = bus__catalogue__unpack(NULL, value.len, value.data);
        return catalogue && !*catalogue->bundle;
    }
    if (!kind->type)
        return !kind->is_of_host || is_lost(args, key);
    CLEANUP(message_freep) char *record = (char *)protobuf_c_message_unpack(kind->type, NULL, value.len, value.data);
    size_t offset = protobuf_c_message_descriptor_get_field_by_name(kind->type, "host")->offset;
    return record && is_lost(args, *(const char **)(record + offset));
}

static int record_restore(void *context, enum bucket_name bucket, const char *key, ProtobufCBinaryData value,
                          struct error *err)
{
    struct restoration *restoration = context;
    for (const struct kept *kind = kept; kind < kept + ARRAY_SIZE(kept); kind++) {
        if (kind->bucket != bucket || !is_wanted(restoration->args, kind, key, value))
            continue;
        int r =
            bucket_write(restoration->bus, bucket, key, &(struct bucket_write){ value, .is_conditional = true }, err);
        restoration->restored_count += r == 0;
        restoration->present_count += r == -EEXIST;
        return r == -EEXIST ? 0 : r;
    }
    return 0;
}

/* A new bus knows only of the revocations from before its nodes were invited. */
static int revocations_restore(const struct arguments *args, struct error *err)
{
    if (arguments_has(args, &option_config) || access(pool_dir_of(args), F_OK) < 0)
        return 0;
    CLEANUP(authority_clear) struct authority pool = AUTHORITY_INIT;
    int r = authority_open(pool_dir_of(args), &pool, err);
    return r < 0 ? r : authority_announce(&pool, err);
}

static int run_restore(const struct arguments *args, struct error *err)
{
    const char *path = args->operands[0];
    CLEANUP(fclosep) FILE *file = fopen(path, "re");
    if (!file)
        return error_errno(err, -errno, "cannot read %s", path);
    int r = backup_read(file, NULL, NULL, err);
    if (r == 0 && fseek(file, 0, SEEK_SET) < 0)
        r = error_errno(err, -errno, "it must be a file");
    if (r < 0)
        return error_wrap(err, r, "nothing was restored from %s", path);

    CLEANUP(bus_freep) struct bus *bus = NULL;
    if ((r = revocations_restore(args, err)) < 0 || (r = buckets_connect(args, &bus, err)) < 0)
        return r;
    struct restoration restoration = { args, bus };
    r = backup_read(file, record_restore, &restoration, err);
    if (r == 0)
        print_line("Restored %zu records. The bus had %zu others already, and keeps its own.",
                   restoration.restored_count, restoration.present_count);
    return r;
}

/* The operator is about to drop every key but the last of the pool's file, so the brokers must be using that one. */
static int key_compare(const struct arguments *args, const char *used_digest, struct error *err)
{
    struct path path;
    text_format(path.text, sizeof path.text, "%s/master.key", pool_dir_of(args));
    if (arguments_has(args, &option_config) || access(path.text, R_OK) < 0)
        return 0;
    CLEANUP(master_keys_clear) struct master_keys masters = { 0 };
    int r = master_keys_read(path.text, &masters, err);
    if (r < 0 || strcmp(master_keys_digest(&masters).hex, used_digest) == 0)
        return r;
    return error_refuse(err, ERROR_PRECONDITION,
                        "a broker lacks the last key of %s: keep every line, and join the brokers again", path.text);
}

static int run_rotate_master(const struct arguments *args, struct error *err)
{
    CLEANUP(bus_freep) struct bus *bus = NULL;
    int r = operator_bus_connect(args, &bus, err);
    uint64_t total = 0;
    /* The first round may race with a write that is still under the old key, so one more must find nothing. */
    for (unsigned round = 0; r == 0; round++) {
        CLEANUP(message_freep) Bus__MasterRotation *done = NULL;
        progress_show("Sealing anew");
        r = bus_call(bus, SUBJECT_BROKER ".master_rotate", NULL, &bus__master_rotation__descriptor, &done,
                     deadline_in(ROTATION_MS), err);
        if (r < 0 || (r = key_compare(args, done->key_digest, err)) < 0 || (done->resealed_count == 0 && round > 0))
            break;
        total += done->resealed_count;
    }
    progress_clear();
    if (r == 0)
        print_line("Sealed %" PRIu64 " records anew, under the last key in the file. The lines before it can go; older "
                   "backups still need them.",
                   total);
    return r;
}

const struct command command_pool_backup = {
    .name = "pool backup",
    .operands = "FILE",
    .summary = "Save tenants, keys, sealed secrets, usage and the directory",
    .description =
        "It holds neither the master key nor any sandbox's disk, but it does hold what sandboxes' tokens are "
        "made from: keep it private.",
    .options = COMMAND_OPTIONS(&option_pool, &option_config),
    .operands_min = 1,
    .operands_max = 1,
    .run = run_backup,
};

const struct command command_pool_restore = {
    .name = "pool restore",
    .operands = "FILE",
    .summary = "Put back from a backup whatever the bus lacks",
    .description = "It overwrites nothing, so it is safe to repeat.",
    .options = COMMAND_OPTIONS(&option_lost_host, &option_pool, &option_config),
    .operands_min = 1,
    .operands_max = 1,
    .run = run_restore,
};

const struct command command_pool_rotate_master = {
    .name = "pool rotate-master",
    .summary = "Make the last key in the brokers' master.key the master key",
    .description = "First add the new key as a line of that file, and restart every broker with it.",
    .options = COMMAND_OPTIONS(&option_pool, &option_config),
    .run = run_rotate_master,
};
