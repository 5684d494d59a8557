/* Lets any host keep a tenant's templates. Each change is a new copy of them in the blob store, and takes effect by a
 * compare-and-swap of the name in KV. So two hosts that both think themselves the keeper cannot undo each other. */
#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/vmm-worker/blob/blob.h"
#include "services/vmm-worker/depot/internal.h"

#include <string.h>

#define STORE_MS 10000
#define REFRESH_ATTEMPTS 3

struct pointer {
    uint64_t revision; /* 0 if KV has none. */
    char host[NAME_SIZE];
    char bundle[BLOB_NAME_SIZE];
};

static int pointer_read(struct depot *depot, const char *tenant, struct pointer *out, struct error *err)
{
    CLEANUP(message_freep) Bus__Catalogue *found = NULL;
    *out = (struct pointer){ 0 };
    int r = bucket_get(depot->bus, BUCKET_DEPOTS, tenant, &bus__catalogue__descriptor, &found, &out->revision, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    text_copy(out->host, sizeof(out->host), found->host);
    text_copy(out->bundle, sizeof(out->bundle), found->bundle);
    return 0;
}

static int refuse_race(struct error *err)
{
    error_format(err, ERROR_UNAVAILABLE, 0, "another host has just changed the tenant's templates: try again");
    return -EEXIST;
}

static int pointer_swap(struct depot *depot, const char *tenant, uint64_t revision, const char *bundle,
                        struct error *err)
{
    Bus__Catalogue next = BUS__CATALOGUE__INIT;
    next.format = RECORD_FORMAT;
    next.host = depot->host_name;
    next.bundle = bundle;
    struct pointer now;
    int r = bucket_swap(depot->bus, BUCKET_DEPOTS, tenant, &next.base, revision, err);
    /* A write that was sent again finds itself in the way. */
    if (r != -EEXIST || (r = pointer_read(depot, tenant, &now, err)) < 0)
        return r;
    return strcmp(now.bundle, bundle) == 0 ? 0 : refuse_race(err);
}

/* Which copy this host's rows agree with, and whether it has any. */
static int read_own(struct depot *depot, const char *tenant, char bundle[BLOB_NAME_SIZE], bool *has_templates,
                    struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    int r = sql_query(depot->sql,
                      "SELECT (SELECT bundle FROM catalogues WHERE tenant = ?1),"
                      "  EXISTS (SELECT 1 FROM templates WHERE tenant = ?1)",
                      SQL_ARGS(SQL_TEXT(tenant)), &row, err);
    if (r < 0 || (r = sql_next(row, err)) <= 0)
        return error_negative(r);
    text_copy(bundle, BLOB_NAME_SIZE, sql_column_text(row, 0));
    *has_templates = sqlite3_column_int(row, 1);
    return 0;
}

static int commit_as(struct depot *depot, const char *tenant, const char *bundle, struct sql **transaction,
                     struct error *err)
{
    int r =
        sql_run(depot->sql, "REPLACE INTO catalogues VALUES (?, ?)", SQL_ARGS(SQL_TEXT(tenant), SQL_TEXT(bundle)), err);
    return r < 0 ? r : sql_commit(transaction, err);
}

static int load(struct depot *depot, const char *tenant, const char *name, struct error *err)
{
    CLEANUP(bundle_freep) struct bundle *bundle = NULL;
    int r = bundle_open(depot->blobs, name, NULL, deadline_in(STORE_MS), &bundle, err);
    if (r < 0)
        return r;
    struct span note = bundle_note(bundle);
    CLEANUP(message_freep) Bus__CatalogueCopy *copy = bus__catalogue_copy__unpack(NULL, note.size, note.data);
    if (!copy || copy->format != RECORD_FORMAT)
        return error_refuse(err, ERROR_PRECONDITION, "%s in the blob store is of another release's format", name);
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    r = sql_begin(depot->sql, &transaction, err);
    if (r == 0)
        r = copy_import(depot, tenant, copy, err);
    return r < 0 ? r : commit_as(depot, tenant, name, &transaction, err);
}

static int note_newest(void *newest, const char *name, struct error *err)
{
    (void)err;
    if (strcmp(name, newest) > 0)
        text_copy(newest, BLOB_NAME_SIZE, name);
    return 0;
}

static int refresh_once(struct depot *depot, const char *tenant, bool takes_over, struct error *err)
{
    struct pointer pointer;
    char own[BLOB_NAME_SIZE], directory[BLOB_NAME_SIZE];
    bool has_templates = false;
    text_format(directory, sizeof(directory), "templates/%s", tenant);
    int r = pointer_read(depot, tenant, &pointer, err);
    if (r == 0)
        r = read_own(depot, tenant, own, &has_templates, err);
    /* KV may have lost it. */
    if (r == 0 && !pointer.revision)
        r = blob_list(depot->blobs, directory, note_newest, pointer.bundle, deadline_in(STORE_MS), err);
    if (r == 0 && pointer.bundle[0] && strcmp(pointer.bundle, own) != 0)
        r = load(depot, tenant, pointer.bundle, err);
    if (r < 0)
        return r;

    bool is_keeper = strcmp(pointer.host, depot->host_name) == 0;
    if (pointer.revision && !is_keeper && !takes_over)
        return 0;
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    if (pointer.bundle[0] && !is_keeper)
        r = pointer_swap(depot, tenant, pointer.revision, pointer.bundle, err);
    /* They are from before this host shared a store. */
    else if (!pointer.bundle[0] && has_templates && (r = sql_begin(depot->sql, &transaction, err)) == 0)
        r = catalogue_commit(depot, tenant, &transaction, err);
    return r < 0 ? r : 1;
}

int catalogue_refresh(struct depot *depot, const char *tenant, bool takes_over, struct error *err)
{
    if (!blob_store_is_shared(depot->blobs))
        return 1;
    if (tenant_id_parse(tenant, &(struct tenant_id){ "" }) < 0)
        return error_refuse(err, ERROR_INVALID, "the request names no tenant");
    /* The copy that was named may have been replaced since. */
    int r = -ENOENT;
    for (int attempt = 0; attempt < REFRESH_ATTEMPTS && (r == -ENOENT || r == -EEXIST); attempt++)
        r = refresh_once(depot, tenant, takes_over, err);
    if (r == -ENOENT)
        err->kind = ERROR_UNAVAILABLE;
    return r < 0 ? error_wrap(err, -EIO, "cannot read the tenant's templates") : r;
}

static int send_copy(struct depot *depot, const char *tenant, char name[BLOB_NAME_SIZE], struct error *err)
{
    CLEANUP(message_freep) Bus__CatalogueCopy *copy = NULL;
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    int r = copy_export(depot, tenant, &copy, err);
    if (r < 0)
        return r;
    if (message_pack(&copy->base, &packed) < 0)
        return error_no_memory(err);
    char id[ID_SIZE];
    id_generate("", id);
    text_format(name, BLOB_NAME_SIZE, "templates/%s/%s", tenant, id);
    struct blob_put put = { name, .note = { packed.data, packed.len } };
    return blob_put(depot->blobs, &put, deadline_in(STORE_MS), NULL, err);
}

static void drop(struct depot *depot, const char *name)
{
    struct error err = { 0 };
    if (name[0] && blob_drop(depot->blobs, name, deadline_in(STORE_MS), &err) < 0)
        log_warn("an old copy of a tenant's templates stays: %s", err.message);
}

int catalogue_commit(struct depot *depot, const char *tenant, struct sql **transaction, struct error *err)
{
    struct pointer pointer;
    char own[BLOB_NAME_SIZE], next[BLOB_NAME_SIZE] = "";
    int r = pointer_read(depot, tenant, &pointer, err);
    if (r == 0)
        r = read_own(depot, tenant, own, &(bool){ 0 }, err);
    if (r < 0)
        return r;
    if (!blob_store_is_shared(depot->blobs)) {
        bool is_named = strcmp(pointer.host, depot->host_name) == 0;
        r = is_named ? 0 : pointer_swap(depot, tenant, pointer.revision, "", err);
        return r < 0 ? r : sql_commit(transaction, err);
    }
    if (pointer.bundle[0] && strcmp(pointer.bundle, own) != 0)
        return refuse_race(err);

    r = send_copy(depot, tenant, next, err);
    if (r == 0)
        r = pointer_swap(depot, tenant, pointer.revision, next, err);
    /* After any other failure of the swap, nobody knows which of the two counts. */
    if (r == 0 || r == -EEXIST)
        drop(depot, r == 0 ? pointer.bundle : next);
    return r < 0 ? error_wrap(err, r, "cannot store the tenant's templates")
                 : commit_as(depot, tenant, next, transaction, err);
}
