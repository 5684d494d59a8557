#include "services/vmm-worker/move/note.h"

#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/message.h"
#include "services/vmm-worker/db/dossier.h"

#include <string.h>
#include <zstd.h>

#define COMPRESSION_LEVEL 1

/* The cells, and what packing them adds. */
#define PACKED_MAX_BYTES (2 * DOSSIER_MAX_BYTES)

int note_write(const Bus__Dossier *dossier, struct buffer *out, struct error *err)
{
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    if (message_pack(&dossier->base, &packed) < 0)
        return error_no_memory(err);
    size_t room_bytes = ZSTD_compressBound(packed.len);
    uint8_t *room = buffer_reserve(out, room_bytes);
    size_t size = room ? ZSTD_compress(room, room_bytes, packed.data, packed.len, COMPRESSION_LEVEL) : 0;
    if (!room || ZSTD_isError(size))
        return error_no_memory(err);
    buffer_commit(out, size);
    return 0;
}

static bool is_volume_or_none(const char *name)
{
    return !name[0] || (strlen(name) < ID_SIZE && name_is_valid(name));
}

static bool is_whole(const Bus__Dossier *dossier)
{
    const Bus__StoredFacts *facts = dossier->facts;
    return facts && dossier->network && dossier->network->network && dossier->network->network->policy &&
           !facts->has_vm && facts->disk[0] && facts->uploaded_disk[0] && is_volume_or_none(facts->disk) &&
           is_volume_or_none(facts->image) && is_volume_or_none(facts->kernel) && !facts->last_image[0] &&
           is_volume_or_none(facts->uploaded_disk) && is_volume_or_none(facts->uploaded_image);
}

int note_read(struct span note, const char *sandbox_id, Bus__Dossier **out, struct error *err)
{
    /* zstd's two marks, for an error and for an unknown size, are larger too. */
    unsigned long long size = ZSTD_getFrameContentSize(note.data, note.size);
    CLEANUP(freep) uint8_t *packed = size <= PACKED_MAX_BYTES ? malloc(size + 1) : NULL;
    if (!packed && size <= PACKED_MAX_BYTES)
        return error_no_memory(err);

    CLEANUP(message_freep) Bus__Dossier *dossier = NULL;
    if (packed && ZSTD_decompress(packed, size, note.data, note.size) == size)
        dossier = bus__dossier__unpack(NULL, size, packed);
    if (dossier && dossier->format != DOSSIER_FORMAT)
        return error_refuse(err, ERROR_PRECONDITION, "its upload has format %u, and this Berth reads format %d",
                            dossier->format, DOSSIER_FORMAT);
    if (!dossier || !is_whole(dossier))
        return error_refuse(err, ERROR_PRECONDITION, "its uploaded rows are damaged");
    if (strcmp(dossier->sandbox_id, sandbox_id) != 0)
        return error_refuse(err, ERROR_PRECONDITION, "its upload is that of another sandbox");
    *out = TAKE(dossier);
    return 0;
}
