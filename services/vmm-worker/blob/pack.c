/* Packs the pages that have changed into chunks, however scattered they are. */
#include "lib/cleanup.h"
#include "lib/extents.h"
#include "lib/text.h"
#include "services/vmm-worker/blob/crew.h"
#include "services/vmm-worker/blob/internal.h"

#include <string.h>
#include <sys/param.h>

/* A chunk of which no more than this part is still used is worth leaving. */
#define SPARSE_DIVISOR 2

struct source {
    int fd;
    int basis_fd;              /* A page that this has too is left out. -1 stands for zeros. */
    struct layout_file wanted; /* The pages to look at, as runs of no chunk. */
};

struct packer {
    struct upload *upload;
    const struct sealer *sealer;
    const struct local *volume;
    struct source sources[LAYOUT_FILES_MAX];

    pthread_mutex_t lock; /* For the rest. Pages are taken in order, so the same content gives the same chunks. */
    size_t file;
    size_t run;
    uint8_t *pages, *basis_pages; /* A batch of each. */
    struct layout change;
    uint64_t page_count;
};

static void packer_clear(struct packer *packer)
{
    for (size_t i = 0; i < LAYOUT_FILES_MAX; i++)
        buffer_clear(&packer->sources[i].wanted.runs);
    free(packer->pages);
    free(packer->basis_pages);
    layout_clear(&packer->change);
}

/* What lies beyond the end reads as zeros. */
static int read_pages(int fd, struct run run, uint8_t *out)
{
    size_t size = run.count * BLOB_PAGE_BYTES, done = 0;
    for (ssize_t got = 1; fd >= 0 && got > 0 && done < size; done += (size_t)got)
        if ((got = pread(fd, out + done, size - done, (off_t)(run.page * BLOB_PAGE_BYTES + done))) < 0)
            return -errno;
    memset(out + done, 0, size - done);
    return 0;
}

static bool is_zeros(const uint8_t *page)
{
    return page[0] == 0 && memcmp(page, page + 1, BLOB_PAGE_BYTES - 1) == 0;
}

/* The chunk has room for the whole batch. */
static int take_batch(struct packer *packer, struct run batch, struct buffer *chunk)
{
    const struct source *source = &packer->sources[packer->file];
    int r = read_pages(source->fd, batch, packer->pages);
    if (r == 0)
        r = read_pages(source->basis_fd, batch, packer->basis_pages);
    packer->upload->read_bytes += batch.count * BLOB_PAGE_BYTES;
    for (uint32_t i = 0; r == 0 && i < batch.count; i++) {
        const uint8_t *page = packer->pages + i * BLOB_PAGE_BYTES;
        if (memcmp(page, packer->basis_pages + i * BLOB_PAGE_BYTES, BLOB_PAGE_BYTES) == 0)
            continue;
        struct run run = { batch.page + i, 1, RUN_ZEROS };
        if (!is_zeros(page)) {
            run.chunk = layout_chunk_count(&packer->change);
            run.chunk_page = pages_in(chunk->size);
            r = buffer_append(chunk, page, BLOB_PAGE_BYTES);
        }
        packer->page_count++;
        if (r == 0)
            r = file_add_run(&packer->change.files[packer->file], run);
    }
    return r;
}

/* Fills a chunk, which stays empty at the end, and gives it a number. */
static int take_chunk(struct packer *packer, struct buffer *chunk, uint32_t *number, struct error *err)
{
    LOCK_SCOPE(&packer->lock);
    while (chunk->size < CHUNK_BYTES && packer->file < packer->volume->file_count) {
        const struct layout_file *wanted = &packer->sources[packer->file].wanted;
        if (packer->run == file_run_count(wanted)) {
            packer->file++;
            packer->run = 0;
            continue;
        }
        struct run *rest = &file_runs(wanted)[packer->run];
        struct run batch = { rest->page, MIN(rest->count, CHUNK_PAGES - pages_in(chunk->size)) };
        int r = take_batch(packer, batch, chunk);
        if (r < 0)
            return error_errno(err, r, "cannot read the volume %s", packer->volume->name.text);
        if (deadline_passed(packer->upload->deadline))
            return error_refuse(err, ERROR_UNAVAILABLE, "the upload to the blob store has run out of time");
        rest->page += batch.count;
        rest->count -= batch.count;
        packer->run += rest->count == 0;
    }
    struct chunk entry = { .page_count = pages_in(chunk->size),
                           .is_sealed = packer->sealer->is_set,
                           .is_of_template = packer->change.lineage.is_template };
    *number = layout_chunk_count(&packer->change);
    return chunk->size > 0 && buffer_append(&packer->change.chunks, &entry, sizeof entry) < 0 ? error_no_memory(err)
                                                                                              : 0;
}

static int send_next(void *context, struct error *err)
{
    struct packer *packer = context;
    CLEANUP(buffer_clear) struct buffer chunk = { 0 };
    uint32_t number = 0;
    struct hash name;
    int r = buffer_reserve(&chunk, CHUNK_BYTES) ? take_chunk(packer, &chunk, &number, err) : error_no_memory(err);
    if (r < 0 || chunk.size == 0)
        return r;
    r = chunk_put(packer->upload, packer->sealer, span_of(&chunk), &name, err);
    if (r < 0)
        return r;
    LOCK_SCOPE(&packer->lock);
    layout_chunks(&packer->change)[number].name = name;
    return 1;
}

static struct packer packer_of(struct upload *upload, const struct sealer *sealer, const struct local *volume,
                               struct lineage lineage)
{
    struct packer packer = { upload, sealer, volume, .lock = PTHREAD_MUTEX_INITIALIZER,
                             .change = { lineage, .file_count = volume->file_count } };
    for (size_t i = 0; i < volume->file_count; i++) {
        packer.sources[i] = (struct source){ volume->files[i].fd, -1 };
        packer.change.files[i].facts = volume->files[i].facts;
    }
    return packer;
}

static int packer_run(struct packer *packer, const struct layout *earlier, struct layout *out, struct error *err)
{
    packer->pages = malloc(CHUNK_BYTES);
    packer->basis_pages = malloc(CHUNK_BYTES);
    int r = packer->pages && packer->basis_pages ? crew_run(send_next, packer, err) : error_no_memory(err);
    return r == 0 && layout_apply(earlier, &packer->change, out) < 0 ? error_no_memory(err) : r;
}

static int want_stretch(void *context, const struct stretch *stretch)
{
    struct source *source = context;
    if (source->basis_fd >= 0 && stretch->is_in_same_place)
        return 0;
    size_t count = file_run_count(&source->wanted);
    const struct run *last = count ? &file_runs(&source->wanted)[count - 1] : &(struct run){ 0 };
    uint32_t first = MAX((uint32_t)(stretch->offset / BLOB_PAGE_BYTES), last->page + last->count);
    uint32_t end = pages_in(stretch->offset + stretch->size_bytes);
    return first < end ? file_add_run(&source->wanted, (struct run){ first, end - first, RUN_ZEROS }) : 0;
}

static int want_changes(struct packer *packer, const struct basis *basis, struct error *err)
{
    for (size_t i = 0; i < packer->volume->file_count; i++) {
        struct source *source = &packer->sources[i];
        struct layout_file *file = &packer->change.files[i];
        if (layout_find_forerunner(&basis->chain.layout, &file->facts))
            source->basis_fd = local_find_fd(&basis->local, file->facts.name);
        file->is_whole = source->basis_fd < 0;
        int r = extents_compare(source->fd, file->is_whole ? source->fd : source->basis_fd, file->facts.size_bytes,
                                want_stretch, source);
        if (r < 0)
            return error_errno(err, r, "cannot list the extents of the volume %s", packer->volume->name.text);
    }
    return 0;
}

/* A few pages that never change would keep whole chunks of dead ones for ever. They move on, the fewest first. */
static int want_stragglers(struct packer *packer, const struct layout *layout, uint64_t budget_pages, struct error *err)
{
    const struct chunk *chunks = layout_chunks(layout);
    CLEANUP(freep) bool *is_left = calloc(layout_chunk_count(layout) + 1, sizeof *is_left);
    if (!is_left)
        return error_no_memory(err);
    for (uint32_t divisor = CHUNK_PAGES; divisor >= SPARSE_DIVISOR; divisor /= 2) {
        for (uint32_t i = 0; i < layout_chunk_count(layout); i++) {
            if (is_left[i] || chunks[i].is_of_template || chunks[i].used_count > budget_pages ||
                chunks[i].used_count * divisor > chunks[i].page_count)
                continue;
            is_left[i] = true;
            budget_pages -= chunks[i].used_count;
        }
    }
    for (size_t i = 0; i < layout->file_count; i++) {
        for (size_t j = 0; j < file_run_count(&layout->files[i]); j++) {
            struct run run = file_runs(&layout->files[i])[j];
            if (is_left[run.chunk] &&
                file_add_run(&packer->sources[i].wanted, (struct run){ run.page, run.count, RUN_ZEROS }) < 0)
                return error_no_memory(err);
        }
    }
    return 0;
}

/* It keeps the nearest template and the farthest. */
static struct lineage lineage_after(const struct basis *basis, bool is_template)
{
    struct lineage lineage = basis->chain.layout.lineage;
    if (lineage.is_template) {
        if (!lineage.ancestors[1][0])
            text_copy(lineage.ancestors[1], ID_SIZE, lineage.ancestors[0]);
        text_copy(lineage.ancestors[0], ID_SIZE, basis->local.name.text);
    }
    lineage.is_template = is_template;
    return lineage;
}

int pack_volume(struct upload *upload, const struct sealer *sealer, const struct local *volume, bool is_template,
                const struct basis *basis, struct hash *index, struct error *err)
{
    struct lineage lineage = lineage_after(basis, is_template);
    CLEANUP(packer_clear) struct packer changes = packer_of(upload, sealer, volume, lineage);
    CLEANUP(packer_clear) struct packer stragglers = packer_of(upload, sealer, volume, lineage);
    CLEANUP(layout_clear) struct layout changed = { 0 };
    CLEANUP(layout_clear) struct layout tidied = { 0 };
    int r = want_changes(&changes, basis, err);
    if (r == 0)
        r = packer_run(&changes, &basis->chain.layout, &changed, err);
    upload->changed_bytes += changes.page_count * BLOB_PAGE_BYTES;
    if (r == 0)
        r = want_stragglers(&stragglers, &changed, changes.page_count / 2, err);
    if (r == 0)
        r = packer_run(&stragglers, &changed, &tidied, err);
    return r < 0 ? r : chain_extend(upload, &basis->chain, &tidied, index, err);
}
