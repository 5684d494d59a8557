/* Deletes the chunks that no bundle needs, while any host uploads, and with no lock between them.
 *
 * An upload writes a notice, and then reads the sentences. A collector writes a sentence on the chunks that look
 * needless, and then reads the notices. So one sees the other: an upload that begins later keeps clear of those names,
 * and the collector waits for each that began earlier. Only then does it read the bundles again, and delete what none
 * of them has come to need. */
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/vmm-worker/blob/crew.h"
#include "services/vmm-worker/blob/internal.h"

#include <string.h>
#include <sys/param.h>

/* A sentence is carried out for this long, and is removed as a dead collector's only much later. */
#define SENTENCE_WORK_MS ((uint64_t)30 * 60 * 1000)
#define SENTENCE_LIFE_MS (4 * SENTENCE_WORK_MS)
#define UPLOADS_WAIT_MS ((uint64_t)5 * 60 * 1000)
#define POLL_FIRST_MS 50
#define POLL_MAX_MS 2000

struct round {
    struct blob_store *store;
    struct deadline deadline;
    struct buffer chunks; /* Sorted. Those that may be needless. */
    bool *is_needed;
    struct object_name sentence;
    uint64_t sentenced_at_ms; /* By the store's clock, as are the times of all objects. */
    struct buffer awaited;    /* Of `struct object_name`: notices. */
    atomic_size_t next;
};

static void round_clear(struct round *round)
{
    buffer_clear(&round->chunks);
    buffer_clear(&round->awaited);
    free(round->is_needed);
}

static int list(struct round *round, const char *directory, object_visit_fn *visit, struct error *err)
{
    return round->store->objects->list(round->store->objects, directory, visit, round, round->deadline, err);
}

static int remove_object(struct round *round, const char *name, struct error *err)
{
    return round->store->objects->remove(round->store->objects, name, round->deadline, err);
}

static int note_chunk(void *context, const struct object_entry *entry, struct error *err)
{
    struct round *round = context;
    struct hash name;
    if (!hash_parse_end(entry->name, &name) || strcmp(object_of_chunk(&name).text, entry->name) != 0)
        return 0;
    return buffer_append(&round->chunks, &name, sizeof name) < 0 ? error_no_memory(err) : 0;
}

/* A bundle that cannot be read stops the collection, since nobody knows what it needs. */
static int note_bundle(void *context, const char *name, struct error *err)
{
    struct round *round = context;
    struct contents contents;
    int r = bundle_read(round->store, name, NULL, &contents, NULL, round->deadline, err);
    for (size_t i = 0; r == 0 && i < contents.count; i++) {
        CLEANUP(chain_clear) struct chain chain = { 0 };
        r = chain_load(round->store, &contents.volumes[i].index, &chain, round->deadline, err);
        if (r == 0)
            chain_needs_any(&chain, &round->chunks, round->is_needed);
    }
    if (r == 0 || r == -ENOENT || blob_exists(round->store, name, round->deadline, &(struct error){ 0 }) == 0)
        return 0;
    return error_wrap(err, r, "cannot tell what %s needs", name);
}

static int spare_needed(struct round *round, struct error *err)
{
    struct hash *chunks = (struct hash *)round->chunks.data;
    free(round->is_needed);
    round->is_needed = calloc(hashes_count(&round->chunks) + 1, sizeof *round->is_needed);
    int r =
        round->is_needed ? blob_list(round->store, "", note_bundle, round, round->deadline, err) : error_no_memory(err);
    if (r < 0)
        return r;
    size_t kept = 0;
    for (size_t i = 0; i < hashes_count(&round->chunks); i++)
        if (!round->is_needed[i])
            chunks[kept++] = chunks[i];
    round->chunks.size = kept * sizeof *chunks;
    return 0;
}

static int pass_sentence(struct round *round, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer stored = { 0 };
    struct hash digest;
    if (sealer_hash(&sealer_none, span_of(&round->chunks), (struct span){ 0 }, &digest) < 0 ||
        envelope_close(&(struct envelope){ &sealer_none }, span_of(&round->chunks), &stored) < 0)
        return error_no_memory(err);
    char id[ID_SIZE], hex[2 * HASH_BYTES + 1];
    id_generate("", id);
    text_hex(digest.bytes, sizeof digest.bytes, hex);
    text_format(round->sentence.text, sizeof round->sentence.text, SENTENCES "/%s.%s", id, hex);
    struct objects *objects = round->store->objects;
    return objects->put(objects, round->sentence.text, span_of(&stored), round->deadline, err);
}

static int note_own_time(void *context, const struct object_entry *entry, struct error *err)
{
    (void)err;
    struct round *round = context;
    if (strcmp(entry->name, round->sentence.text) == 0)
        round->sentenced_at_ms = entry->modified_at_ms;
    return 0;
}

static int remove_if_left_over(void *context, const struct object_entry *entry, struct error *err)
{
    struct round *round = context;
    return entry->modified_at_ms + SENTENCE_LIFE_MS < round->sentenced_at_ms ? remove_object(round, entry->name, err)
                                                                             : 0;
}

/* To take a live upload for dead is safe: it finds its notice gone, and fails. */
static int note_upload(void *context, const struct object_entry *entry, struct error *err)
{
    struct round *round = context;
    char own_host[OBJECT_NAME_SIZE];
    text_format(own_host, sizeof own_host, UPLOADS "/%s.", round->store->host_name);
    const char *run = text_after(entry->name, own_host);
    if ((run && !text_after(run, round->store->run)) ||
        entry->modified_at_ms + round->store->settings->collect_grace_ms < round->sentenced_at_ms)
        return remove_object(round, entry->name, err);
    struct object_name notice = { 0 };
    text_copy(notice.text, sizeof notice.text, entry->name);
    return buffer_append(&round->awaited, &notice, sizeof notice) < 0 ? error_no_memory(err) : 0;
}

/* A store tells nobody of a change. */
static int await_uploads(struct round *round, struct error *err)
{
    struct objects *objects = round->store->objects;
    struct deadline patience = deadline_earlier(round->deadline, deadline_in(UPLOADS_WAIT_MS));
    int r = list(round, UPLOADS, note_upload, err);
    for (uint64_t pause_ms = POLL_FIRST_MS; r >= 0 && round->awaited.size > 0;) {
        const struct object_name *notice = (const struct object_name *)round->awaited.data;
        r = objects->has(objects, notice->text, round->deadline, err);
        if (r == 0)
            buffer_consume(&round->awaited, sizeof *notice);
        if (r <= 0)
            continue;
        if ((uint64_t)deadline_left_ms(patience) <= pause_ms)
            return error_refuse(err, ERROR_UNAVAILABLE, "%s is still under way", notice->text);
        deadline_sleep(deadline_in(pause_ms));
        pause_ms = MIN(2 * pause_ms, POLL_MAX_MS);
    }
    return r;
}

static int delete_next(void *context, struct error *err)
{
    struct round *round = context;
    size_t place = round->next++;
    if (place >= hashes_count(&round->chunks))
        return 0;
    if (deadline_passed(round->deadline))
        return error_refuse(err, ERROR_UNAVAILABLE, "the collection has run out of time");
    int r = remove_object(round, object_of_chunk(&((struct hash *)round->chunks.data)[place]).text, err);
    return r < 0 ? r : 1;
}

/* After a deletion that has failed the sentence stays, since the store may yet carry that out. */
static int condemn(struct round *round, struct error *err)
{
    round->deadline = deadline_earlier(round->deadline, deadline_in(SENTENCE_WORK_MS));
    int r = pass_sentence(round, err);
    if (r == 0)
        r = list(round, SENTENCES, note_own_time, err);
    if (r == 0)
        r = list(round, SENTENCES, remove_if_left_over, err);
    if (r == 0)
        r = list(round, OBJECTS_UNFINISHED, remove_if_left_over, err);
    if (r == 0)
        r = await_uploads(round, err);
    if (r == 0)
        r = spare_needed(round, err);
    if (r == 0 && (r = crew_run(delete_next, round, err)) < 0)
        return r;
    round->deadline = deadline_in(round->store->settings->timeout_ms);
    int lifted = remove_object(round, round->sentence.text, r < 0 ? &(struct error){ 0 } : err);
    return r < 0 ? r : lifted;
}

int blob_collect(struct blob_store *store, struct deadline deadline, size_t *deleted_count, struct error *err)
{
    CLEANUP(round_clear) struct round survey = { store, deadline };
    int r = list(&survey, CHUNKS, note_chunk, err);
    hashes_sort(&survey.chunks);
    if (r == 0)
        r = spare_needed(&survey, err);

    *deleted_count = 0;
    while (r == 0 && survey.chunks.size > 0) {
        CLEANUP(round_clear) struct round round = { store, deadline };
        size_t size = MIN(survey.chunks.size, SENTENCE_CHUNKS_MAX * sizeof(struct hash));
        r = buffer_append(&round.chunks, survey.chunks.data, size) < 0 ? error_no_memory(err) : condemn(&round, err);
        buffer_consume(&survey.chunks, size);
        *deleted_count += r == 0 ? hashes_count(&round.chunks) : 0;
    }
    return r;
}
