/* A volume's indexes. Each holds only what changed, so that an upload's index is as small as its data. */
#include "lib/cleanup.h"
#include "services/vmm-worker/blob/index.h"
#include "services/vmm-worker/blob/internal.h"

struct changes {
    struct layout items[CHAIN_MAX];
};

static void changes_freep(struct changes **changes)
{
    for (size_t i = 0; *changes && i < CHAIN_MAX; i++)
        layout_clear(&(*changes)->items[i]);
    free(TAKE(*changes));
}

static int refuse_index(int code, const struct hash *index, struct error *err)
{
    if (code == -ENOMEM)
        return error_no_memory(err);
    return error_refuse(err, ERROR_PRECONDITION, "the index %s in the blob store %s", object_of_chunk(index).text,
                        code == -EPROTO ? "is of another release's format" : "is malformed");
}

int chain_load(struct blob_store *store, const struct hash *index, struct chain *out, struct deadline deadline,
               struct error *err)
{
    CLEANUP(changes_freep) struct changes *changes = calloc(1, sizeof *changes);
    CLEANUP(buffer_clear) struct buffer bytes = { 0 };
    if (!changes)
        return error_no_memory(err);
    struct hash next = *index;
    for (int has_next = 1; has_next; out->length++) {
        if (out->length == CHAIN_MAX)
            return refuse_index(-EBADMSG, index, err);
        out->indexes[out->length] = next;
        int r = chunk_get(store, &sealer_none, &next, INDEX_MAX_BYTES, &bytes, deadline, err);
        if (r < 0)
            return r;
        has_next = index_decode(span_of(&bytes), &changes->items[out->length], &next);
        if (has_next < 0)
            return refuse_index(has_next, &next, err);
    }
    for (size_t i = out->length; i-- > 0;) {
        CLEANUP(layout_clear) struct layout earlier = out->layout;
        out->layout = (struct layout){ 0 };
        int r = layout_apply(&earlier, &changes->items[i], &out->layout);
        if (r < 0)
            return refuse_index(r, &out->indexes[i], err);
    }
    return 0;
}

/* A chain that is at its longest starts anew, with an index of everything. No data is sent again for that. */
int chain_extend(struct upload *upload, const struct chain *chain, const struct layout *layout, struct hash *out,
                 struct error *err)
{
    static const struct layout nothing = { 0 };
    bool has_parent = chain->length > 0 && chain->length < CHAIN_MAX;
    CLEANUP(layout_clear) struct layout change = { 0 };
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    if (layout_subtract(has_parent ? &chain->layout : &nothing, layout, &change) < 0 ||
        index_encode(&change, has_parent ? &chain->indexes[0] : NULL, &packed) < 0)
        return error_no_memory(err);
    if (packed.len > INDEX_MAX_BYTES)
        return error_refuse(err, ERROR_TOO_LARGE, "the volume is in too many pieces: its index would exceed %zu MiB",
                            INDEX_MAX_BYTES >> 20);
    return chunk_put(upload, &sealer_none, (struct span){ packed.data, packed.len }, out, err);
}

bool chain_needs_any(const struct chain *chain, const struct buffer *set, bool *is_needed)
{
    bool needs_any = false;
    for (size_t i = 0; i < chain->length + layout_chunk_count(&chain->layout); i++) {
        ssize_t place = hashes_find(set, i < chain->length ? &chain->indexes[i]
                                                           : &layout_chunks(&chain->layout)[i - chain->length].name);
        needs_any |= place >= 0;
        if (place >= 0 && is_needed)
            is_needed[place] = true;
    }
    return needs_any;
}

void chain_clear(struct chain *chain)
{
    layout_clear(&chain->layout);
    chain->length = 0;
}
