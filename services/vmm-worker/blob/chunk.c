/* Chunks, which are named by their content. */
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/vmm-worker/blob/internal.h"

#include <string.h>

/* What was damaged on its way may come whole the next time. */
#define READ_ATTEMPTS 2

struct object_name object_of_chunk(const struct hash *name)
{
    struct object_name object = { CHUNKS "/" };
    text_hex(name->bytes, sizeof name->bytes, object.text + strlen(object.text));
    return object;
}

static int name_of(const struct envelope *envelope, struct span content, struct hash *out)
{
    return sealer_hash(envelope->sealer, (struct span){ &envelope->variant, 1 }, content, out);
}

/* A collector may delete a condemned name at any moment, even after it is written again: the content takes another. */
static int choose_name(const struct upload *upload, struct envelope *envelope, struct span content, struct error *err)
{
    for (;; envelope->variant++) {
        if (name_of(envelope, content, &envelope->label) < 0)
            return error_no_memory(err);
        if (hashes_find(&upload->condemned, &envelope->label) < 0)
            return 0;
        if (envelope->variant == UINT8_MAX)
            return error_refuse(err, ERROR_UNAVAILABLE, "the blob store is collecting every name of a chunk");
    }
}

int chunk_put(struct upload *upload, const struct sealer *sealer, struct span content, struct hash *out,
              struct error *err)
{
    struct objects *objects = upload->store->objects;
    struct envelope envelope = { sealer };
    int r = choose_name(upload, &envelope, content, err);
    if (r < 0)
        return r;
    *out = envelope.label;
    struct object_name object = object_of_chunk(&envelope.label);
    r = upload->is_repair ? 0 : objects->has(objects, object.text, upload->deadline, err);
    if (r != 0)
        return r < 0 ? r : 0;

    CLEANUP(buffer_clear) struct buffer stored = { 0 };
    if (envelope_close(&envelope, content, &stored) < 0)
        return error_no_memory(err);
    upload->sent_bytes += stored.size;
    return objects->put(objects, object.text, span_of(&stored), upload->deadline, err);
}

static int unwrap(const struct sealer *sealer, const struct hash *name, struct span stored, size_t max_bytes,
                  struct buffer *out)
{
    struct envelope envelope = { sealer, *name };
    struct hash found;
    int r = envelope_open(&envelope, stored, max_bytes, out);
    if (r == 0)
        r = name_of(&envelope, span_of(out), &found);
    return r == 0 && memcmp(&found, name, sizeof found) != 0 ? -EBADMSG : r;
}

int chunk_get(struct blob_store *store, const struct sealer *sealer, const struct hash *name, size_t max_bytes,
              struct buffer *out, struct deadline deadline, struct error *err)
{
    struct object_name object = object_of_chunk(name);
    CLEANUP(buffer_clear) struct buffer stored = { 0 };
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        int r = store->objects->get(store->objects, object.text, envelope_bound(max_bytes), &stored, deadline, err);
        if (r == -ENOENT)
            return error_refuse(err, ERROR_PRECONDITION, "%s is missing from the blob store", object.text);
        if (r == 0)
            r = unwrap(sealer, name, span_of(&stored), max_bytes, out);
        if (r != -EBADMSG && r != -EFBIG)
            return r == -ENOMEM ? error_no_memory(err) : r;
    }
    return error_refuse(err, ERROR_PRECONDITION, "%s in the blob store is corrupt: it is not what was written",
                        object.text);
}
