/* A bundle as bytes. */
#include "lib/cleanup.h"
#include "lib/text.h"
#include "proto/blob.pb-c.h"
#include "services/vmm-worker/blob/index.h"
#include "services/vmm-worker/blob/internal.h"

#include <string.h>

#define FORMAT 1

static int hash_with_name(const char *name, struct span bytes, struct hash *out)
{
    return sealer_hash(&sealer_none, (struct span){ (const uint8_t *)name, strlen(name) + 1 }, bytes, out);
}

/* An index is named by its digest, and names its parent and its chunks by theirs. So the seal on the note covers every
 * byte of the volumes. */
static int label_of(const char *name, const struct contents *contents, struct hash *out)
{
    CLEANUP(buffer_clear) struct buffer list = { 0 };
    for (size_t i = 0; i < contents->count; i++) {
        const struct content *volume = &contents->volumes[i];
        if (buffer_printf(&list, "%s %s\n", volume->name.text, object_of_chunk(&volume->index).text) < 0)
            return -ENOMEM;
    }
    return hash_with_name(name, span_of(&list), out);
}

int contents_encode(const char *name, const struct contents *contents, const struct sealer *sealer, struct span note,
                    struct buffer *out)
{
    struct envelope envelope = { sealer };
    CLEANUP(buffer_clear) struct buffer closed = { 0 };
    if (label_of(name, contents, &envelope.label) < 0 || envelope_close(&envelope, note, &closed) < 0)
        return -ENOMEM;

    Bus__BlobBundle__Volume volumes[BLOB_VOLUMES_MAX], *list[BLOB_VOLUMES_MAX];
    Bus__BlobBundle bundle = BUS__BLOB_BUNDLE__INIT;
    bundle.format = FORMAT;
    bundle.is_sealed = sealer->is_set;
    bundle.note = (ProtobufCBinaryData){ closed.size, closed.data };
    bundle.volumes = list;
    bundle.n_volumes = contents->count;
    for (size_t i = 0; i < contents->count; i++) {
        list[i] = &volumes[i];
        bus__blob_bundle__volume__init(&volumes[i]);
        volumes[i].name = contents->volumes[i].name.text;
        volumes[i].index = (ProtobufCBinaryData){ HASH_BYTES, (uint8_t *)contents->volumes[i].index.bytes };
    }
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    struct hash check;
    if (message_pack(&bundle.base, &packed) < 0 || buffer_append(out, packed.data, packed.len) < 0 ||
        hash_with_name(name, span_of(out), &check) < 0)
        return -ENOMEM;
    return buffer_append(out, &check, sizeof check);
}

static Bus__BlobBundle *unpack_checked(const char *name, struct span bytes)
{
    struct reader reader = reader_of(bytes.data, bytes.size);
    struct span packed;
    struct hash check;
    if (bytes.size < sizeof check || !reader_span(&reader, bytes.size - sizeof check, &packed) ||
        hash_with_name(name, packed, &check) < 0 || memcmp(&check, reader.next, sizeof check) != 0)
        return NULL;
    return bus__blob_bundle__unpack(NULL, packed.size, packed.data);
}

static bool read_volumes(const Bus__BlobBundle *bundle, struct contents *out)
{
    *out = (struct contents){ 0 };
    for (; out->count < bundle->n_volumes; out->count++) {
        const Bus__BlobBundle__Volume *volume = bundle->volumes[out->count];
        if (out->count == BLOB_VOLUMES_MAX || !word_is_plain(volume->name, ID_SIZE) || volume->index.len != HASH_BYTES)
            return false;
        text_copy(out->volumes[out->count].name.text, ID_SIZE, volume->name);
        memcpy(out->volumes[out->count].index.bytes, volume->index.data, HASH_BYTES);
    }
    return true;
}

static int refuse(const char *name, const char *problem, struct error *err)
{
    return error_refuse(err, ERROR_PRECONDITION, "%s in the blob store %s", name, problem);
}

int contents_decode(const char *name, struct span bytes, const struct sealer *sealer, struct contents *out,
                    struct buffer *note, struct error *err)
{
    CLEANUP(message_freep) Bus__BlobBundle *bundle = unpack_checked(name, bytes);
    if (bundle && bundle->format != FORMAT)
        return refuse(name, "is of another release's format", err);
    if (!bundle || !read_volumes(bundle, out))
        return refuse(name, "is corrupt: it is not what was written", err);
    if (!note)
        return 0;
    if (!bundle->is_sealed != !sealer->is_set)
        return refuse(name, sealer->is_set ? "should be sealed, and is not" : "is sealed, and there is no key", err);

    struct envelope envelope = { sealer };
    int r = label_of(name, out, &envelope.label);
    if (r == 0)
        r = envelope_open(&envelope, (struct span){ bundle->note.data, bundle->note.len }, BLOB_NOTE_MAX_BYTES, note);
    if (r == -EBADMSG)
        return refuse(name, sealer->is_set ? "is corrupt, or was sealed with another key" : "is corrupt", err);
    return r < 0 ? error_no_memory(err) : 0;
}
