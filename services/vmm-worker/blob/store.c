/* The store as a whole, and the names in it. */
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/vmm-worker/blob/index.h"
#include "services/vmm-worker/blob/internal.h"

#include <string.h>

int blob_store_open(const struct blob_settings *settings, const char *state_dir, const char *host_name,
                    struct blob_store **out, struct error *err)
{
    CLEANUP(blob_store_freep) struct blob_store *store = malloc(sizeof *store);
    if (!store)
        return error_no_memory(err);
    *store = (struct blob_store){
        .settings = settings,
        .base_lock = PTHREAD_MUTEX_INITIALIZER,
        .arrivals = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER },
        .collector = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER },
    };
    text_copy(store->host_name, sizeof store->host_name, host_name);
    id_generate("", store->run);

    char own[PATH_MAX];
    text_format(own, sizeof own, "%s/store", state_dir);
    int r = !settings->url[0]         ? directory_open(own, false, &store->objects, err)
            : settings->url[0] == '/' ? directory_open(settings->url, true, &store->objects, err)
                                      : s3_open(settings, &store->objects, err);
    if (r < 0)
        return r;
    collector_resume(store, state_dir);
    *out = TAKE(store);
    return 0;
}

void blob_store_freep(struct blob_store **store)
{
    if (*store && (*store)->objects) {
        collector_stop(&(*store)->collector);
        (*store)->objects->free((*store)->objects);
    }
    free(TAKE(*store));
}

bool blob_store_is_shared(const struct blob_store *store)
{
    return store->settings->url[0];
}

static bool bundle_name_is_valid(const char *name)
{
    char words[BLOB_NAME_SIZE];
    bool is_valid = text_copy(words, sizeof words, name) == 0;
    for (char *rest = words; is_valid && rest;)
        is_valid = word_is_plain(strsep(&rest, "/"), sizeof words);
    return is_valid;
}

int object_of_bundle(const char *name, struct object_name *out, struct error *err)
{
    if (!bundle_name_is_valid(name))
        return error_refuse(err, ERROR_INVALID, "malformed name of a bundle in the blob store");
    text_format(out->text, sizeof out->text, BUNDLES "/%s", name);
    return 0;
}

/* By reading it: the answer to a mere look does not tell a missing object from a missing bucket. */
int blob_exists(struct blob_store *store, const char *name, struct deadline deadline, struct error *err)
{
    struct object_name object;
    CLEANUP(buffer_clear) struct buffer start = { 0 };
    int r = object_of_bundle(name, &object, err);
    if (r == 0)
        r = store->objects->get(store->objects, object.text, 0, &start, deadline, err);
    return r == 0 || r == -EFBIG ? 1 : r == -ENOENT ? 0 : r;
}

int blob_drop(struct blob_store *store, const char *name, struct deadline deadline, struct error *err)
{
    struct object_name object;
    int r = object_of_bundle(name, &object, err);
    if (r == 0)
        r = store->objects->remove(store->objects, object.text, deadline, err);
    if (r == 0)
        collector_expect(store);
    return r;
}

struct visitor {
    int (*visit)(void *context, const char *name, struct error *err);
    void *context;
};

static int on_listed(void *context, const struct object_entry *entry, struct error *err)
{
    const struct visitor *visitor = context;
    const char *name = text_after(entry->name, BUNDLES "/");
    return name && bundle_name_is_valid(name) ? visitor->visit(visitor->context, name, err) : 0;
}

int blob_list(struct blob_store *store, const char *directory,
              int (*visit)(void *context, const char *name, struct error *err), void *context, struct deadline deadline,
              struct error *err)
{
    struct object_name object = { BUNDLES };
    int r = directory[0] ? object_of_bundle(directory, &object, err) : 0;
    if (r < 0)
        return r;
    return store->objects->list(store->objects, object.text, on_listed, &(struct visitor){ visit, context }, deadline,
                                err);
}
