/* An upload's side of the truce with collectors, which collect.c explains. */
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/vmm-worker/blob/internal.h"

#include <string.h>

#define WITHDRAW_MS 2000

static int read_sentence(void *context, const struct object_entry *entry, struct error *err)
{
    struct upload *upload = context;
    struct objects *objects = upload->store->objects;
    CLEANUP(buffer_clear) struct buffer stored = { 0 };
    CLEANUP(buffer_clear) struct buffer names = { 0 };
    size_t max_bytes = SENTENCE_CHUNKS_MAX * sizeof(struct hash);
    int r = objects->get(objects, entry->name, envelope_bound(max_bytes), &stored, upload->deadline, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    struct hash digest, named;
    if (envelope_open(&(struct envelope){ &sealer_none }, span_of(&stored), max_bytes, &names) < 0 ||
        sealer_hash(&sealer_none, span_of(&names), (struct span){ 0 }, &digest) < 0 ||
        !hash_parse_end(entry->name, &named) || memcmp(&digest, &named, sizeof digest) != 0)
        return error_refuse(err, ERROR_UNAVAILABLE, "the blob store has sent a corrupt list of condemned chunks");
    return buffer_append(&upload->condemned, names.data, names.size) < 0 ? error_no_memory(err) : 0;
}

int upload_begin(struct upload *upload, struct blob_store *store, struct storage *storage, struct deadline deadline,
                 struct error *err)
{
    static const uint8_t format[] = "1\n";
    struct objects *objects = store->objects;
    char id[ID_SIZE];
    id_generate("", id);
    *upload = (struct upload){ store, storage, deadline };
    text_format(upload->notice.text, sizeof upload->notice.text, UPLOADS "/%s.%s.%s", store->host_name, store->run, id);
    int r = objects->put(objects, upload->notice.text, (struct span){ format, sizeof format - 1 }, deadline, err);
    if (r == 0)
        r = objects->list(objects, SENTENCES, read_sentence, upload, deadline, err);
    hashes_sort(&upload->condemned);
    return r;
}

int upload_is_alive(const struct upload *upload, struct error *err)
{
    struct objects *objects = upload->store->objects;
    int r = upload->notice.text[0] ? objects->has(objects, upload->notice.text, upload->deadline, err) : 1;
    if (r == 0)
        error_format(err, ERROR_UNAVAILABLE, 0, "the upload to the blob store has outlasted store.collect_grace");
    return r;
}

void upload_end(struct upload *upload)
{
    struct error err = { 0 };
    struct objects *objects = upload->notice.text[0] ? upload->store->objects : NULL;
    if (objects && objects->remove(objects, upload->notice.text, deadline_in(WITHDRAW_MS), &err) < 0)
        log_warn("collection may be held back for store.collect_grace: %s", err.message);
    buffer_clear(&upload->condemned);
}
