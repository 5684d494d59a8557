#include "services/vmm-worker/blob/index.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "proto/blob.pb-c.h"

#include <string.h>

#define FORMAT 1
#define RUN_NUMBERS 4

bool word_is_plain(const char *word, size_t size)
{
    size_t length = strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-");
    return length > 0 && length < size && !word[length] && word[0] != '.';
}

static Bus__BlobIndex__File encode_file(const struct layout_file *file, uint32_t *numbers)
{
    Bus__BlobIndex__File message = BUS__BLOB_INDEX__FILE__INIT;
    message.name = file->facts.name;
    message.size_bytes = file->facts.size_bytes;
    message.is_written_in_place = file->facts.is_written_in_place;
    message.has_seal = file->facts.has_seal;
    message.is_whole = file->is_whole;
    message.runs = numbers;
    uint32_t end = 0;
    for (size_t i = 0; i < file_run_count(file); i++) {
        struct run run = file_runs(file)[i];
        numbers[message.n_runs++] = run.page - end;
        numbers[message.n_runs++] = run.count;
        numbers[message.n_runs++] = run.chunk == RUN_ZEROS ? 0 : run.chunk + 1;
        numbers[message.n_runs++] = run.chunk_page;
        end = run.page + run.count;
    }
    return message;
}

int index_encode(const struct layout *change, const struct hash *parent, ProtobufCBinaryData *out)
{
    size_t run_count = 0;
    for (size_t i = 0; i < change->file_count; i++)
        run_count += file_run_count(&change->files[i]);
    size_t chunk_count = layout_chunk_count(change);
    CLEANUP(freep) uint32_t *numbers = calloc(run_count + 1, RUN_NUMBERS * sizeof *numbers);
    CLEANUP(freep) Bus__BlobIndex__Chunk *chunks = calloc(chunk_count + 1, sizeof *chunks);
    CLEANUP(freep) Bus__BlobIndex__Chunk **chunk_list = calloc(chunk_count + 1, sizeof(Bus__BlobIndex__Chunk *));
    if (!numbers || !chunks || !chunk_list)
        return -ENOMEM;

    Bus__BlobIndex__File files[LAYOUT_FILES_MAX], *file_list[LAYOUT_FILES_MAX];
    const char *ancestors[LAYOUT_ANCESTORS_MAX];
    Bus__BlobIndex index = BUS__BLOB_INDEX__INIT;
    index.format = FORMAT;
    if (parent)
        index.parent = (ProtobufCBinaryData){ HASH_BYTES, (uint8_t *)parent->bytes };
    index.is_template = change->lineage.is_template;
    index.ancestors = ancestors;
    for (size_t i = 0; i < LAYOUT_ANCESTORS_MAX; i++)
        if (change->lineage.ancestors[i][0])
            ancestors[index.n_ancestors++] = change->lineage.ancestors[i];

    index.chunks = chunk_list;
    index.n_chunks = chunk_count;
    for (size_t i = 0; i < chunk_count; i++) {
        struct chunk *chunk = &layout_chunks(change)[i];
        chunk_list[i] = &chunks[i];
        bus__blob_index__chunk__init(&chunks[i]);
        chunks[i].name = (ProtobufCBinaryData){ HASH_BYTES, chunk->name.bytes };
        chunks[i].page_count = chunk->page_count;
        chunks[i].is_sealed = chunk->is_sealed;
        chunks[i].is_of_template = chunk->is_of_template;
    }
    index.files = file_list;
    index.n_files = change->file_count;
    for (size_t i = 0, used = 0; i < change->file_count; used += files[i++].n_runs) {
        files[i] = encode_file(&change->files[i], numbers + used);
        file_list[i] = &files[i];
    }
    return message_pack(&index.base, out);
}

static int decode_chunk(const Bus__BlobIndex__Chunk *message, struct layout *change)
{
    if (message->name.len != HASH_BYTES || message->page_count == 0 || message->page_count > CHUNK_PAGES)
        return -EBADMSG;
    struct chunk chunk = { .page_count = message->page_count,
                           .is_sealed = message->is_sealed,
                           .is_of_template = message->is_of_template };
    memcpy(chunk.name.bytes, message->name.data, HASH_BYTES);
    return buffer_append(&change->chunks, &chunk, sizeof chunk);
}

static int decode_runs(const Bus__BlobIndex__File *message, const struct layout *change, struct layout_file *file)
{
    uint64_t end = 0;
    for (size_t i = 0; i < message->n_runs; i += RUN_NUMBERS) {
        const uint32_t *numbers = &message->runs[i];
        struct run run = { (uint32_t)(end + numbers[0]), numbers[1], numbers[2] ? numbers[2] - 1 : RUN_ZEROS,
                           numbers[3] };
        end += (uint64_t)numbers[0] + run.count;
        if (run.count == 0 || end > pages_in(message->size_bytes) || numbers[2] > layout_chunk_count(change) ||
            (numbers[2] && (uint64_t)run.chunk_page + run.count > layout_chunks(change)[run.chunk].page_count))
            return -EBADMSG;
        if (file_add_run(file, run) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int decode_file(const Bus__BlobIndex__File *message, struct layout *change)
{
    if (!word_is_plain(message->name, NAME_SIZE) || message->size_bytes > LAYOUT_FILE_MAX_BYTES ||
        message->n_runs % RUN_NUMBERS != 0 || change->file_count == LAYOUT_FILES_MAX ||
        (change->file_count > 0 && strcmp(change->files[change->file_count - 1].facts.name, message->name) >= 0))
        return -EBADMSG;
    struct layout_file *file = &change->files[change->file_count++];
    *file = (struct layout_file){ { "", message->size_bytes, message->is_written_in_place, message->has_seal },
                                  message->is_whole };
    text_copy(file->facts.name, sizeof file->facts.name, message->name);
    return decode_runs(message, change, file);
}

int index_decode(struct span bytes, struct layout *change, struct hash *parent)
{
    CLEANUP(message_freep) Bus__BlobIndex *index = bus__blob_index__unpack(NULL, bytes.size, bytes.data);
    if (index && index->format != FORMAT)
        return -EPROTO;
    if (!index || (index->parent.len != 0 && index->parent.len != HASH_BYTES) ||
        index->n_ancestors > LAYOUT_ANCESTORS_MAX)
        return -EBADMSG;

    change->lineage.is_template = index->is_template;
    for (size_t i = 0; i < index->n_ancestors; i++) {
        if (!word_is_plain(index->ancestors[i], ID_SIZE))
            return -EBADMSG;
        text_copy(change->lineage.ancestors[i], ID_SIZE, index->ancestors[i]);
    }
    int r = 0;
    for (size_t i = 0; r == 0 && i < index->n_chunks; i++)
        r = decode_chunk(index->chunks[i], change);
    for (size_t i = 0; r == 0 && i < index->n_files; i++)
        r = decode_file(index->files[i], change);
    if (r < 0 || index->parent.len == 0)
        return r;
    memcpy(parent->bytes, index->parent.data, HASH_BYTES);
    return 1;
}
