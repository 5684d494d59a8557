#include "services/vmm-worker/blob/layout.h"

#include "lib/cleanup.h"

#include <string.h>
#include <sys/param.h>

/* No run covers the page. */
#define RUN_ABSENT (RUN_ZEROS - 1)

void layout_clear(struct layout *layout)
{
    for (size_t i = 0; i < layout->file_count; i++)
        buffer_clear(&layout->files[i].runs);
    buffer_clear(&layout->chunks);
    *layout = (struct layout){ 0 };
}

/* A last page that is partly used would hide what a file that has grown or shrunk has there. */
const struct layout_file *layout_find_forerunner(const struct layout *earlier, const struct file_facts *facts)
{
    for (size_t i = 0; i < earlier->file_count; i++) {
        const struct file_facts *had = &earlier->files[i].facts;
        bool has_grown = had->size_bytes < facts->size_bytes && had->size_bytes % BLOB_PAGE_BYTES == 0;
        if (strcmp(had->name, facts->name) == 0 && (had->size_bytes == facts->size_bytes || has_grown))
            return &earlier->files[i];
    }
    return NULL;
}

uint64_t layout_page_count(const struct layout *layout)
{
    uint64_t count = 0;
    for (uint32_t i = 0; i < layout_chunk_count(layout); i++)
        count += layout_chunks(layout)[i].used_count;
    return count;
}

int file_add_run(struct layout_file *file, struct run run)
{
    struct run *last = file->runs.size ? &file_runs(file)[file_run_count(file) - 1] : NULL;
    if (!last || last->page + last->count != run.page || last->chunk != run.chunk ||
        (run.chunk != RUN_ZEROS && last->chunk_page + last->count != run.chunk_page))
        return buffer_append(&file->runs, &run, sizeof run);
    last->count += run.count;
    return 0;
}

struct cursor {
    const struct layout_file *file; /* Or NULL. */
    size_t next;
};

/* What the file has from that page on, for as long as it stays one thing. Pages only rise. */
static struct run cursor_find(struct cursor *cursor, uint32_t page, uint32_t end)
{
    for (; cursor->file && cursor->next < file_run_count(cursor->file); cursor->next++) {
        struct run run = file_runs(cursor->file)[cursor->next];
        if (page < run.page)
            return (struct run){ page, run.page - page, RUN_ABSENT };
        uint32_t skipped = page - run.page;
        if (skipped < run.count)
            return (struct run){ page, run.count - skipped, run.chunk,
                                 run.chunk == RUN_ZEROS ? 0 : run.chunk_page + skipped };
    }
    return (struct run){ page, end - page, RUN_ABSENT };
}

/* Chunks are numbered in `both`, which has the first layout's and then the second's. */
typedef struct run choose_fn(const struct layout *both, struct run first, struct run second);

static struct run choose_latest(const struct layout *both, struct run earlier, struct run change)
{
    (void)both;
    if (change.chunk == RUN_ZEROS)
        change.chunk = RUN_ABSENT;
    else if (change.chunk == RUN_ABSENT)
        return earlier;
    return change;
}

static struct run choose_difference(const struct layout *both, struct run earlier, struct run later)
{
    const struct chunk *chunks = layout_chunks(both);
    if (later.chunk == RUN_ABSENT && earlier.chunk != RUN_ABSENT)
        later.chunk = RUN_ZEROS;
    else if (later.chunk != RUN_ABSENT && earlier.chunk != RUN_ABSENT && earlier.chunk_page == later.chunk_page &&
             memcmp(&chunks[earlier.chunk].name, &chunks[later.chunk].name, sizeof(struct hash)) == 0)
        later.chunk = RUN_ABSENT;
    return later;
}

static int combine_file(struct cursor first, struct cursor second, uint32_t first_chunk_count, choose_fn *choose,
                        struct layout *both, struct layout_file *out)
{
    for (uint32_t page = 0, end = pages_in(out->facts.size_bytes); page < end;) {
        struct run a = cursor_find(&first, page, end);
        struct run b = cursor_find(&second, page, end);
        a.count = b.count = MIN(a.count, b.count);
        if (b.chunk < RUN_ABSENT)
            b.chunk += first_chunk_count;
        struct run chosen = choose(both, a, b);
        if (chosen.chunk < RUN_ABSENT)
            layout_chunks(both)[chosen.chunk].used_count += chosen.count;
        if (chosen.chunk != RUN_ABSENT && file_add_run(out, chosen) < 0)
            return -ENOMEM;
        page += chosen.count;
    }
    return 0;
}

static int drop_unused_chunks(struct layout *layout)
{
    struct chunk *chunks = layout_chunks(layout);
    CLEANUP(freep) uint32_t *numbers = calloc(layout_chunk_count(layout) + 1, sizeof *numbers);
    if (!numbers)
        return -ENOMEM;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < layout_chunk_count(layout); i++) {
        numbers[i] = kept;
        if (chunks[i].used_count > 0)
            chunks[kept++] = chunks[i];
    }
    layout->chunks.size = kept * sizeof *chunks;
    for (size_t i = 0; i < layout->file_count; i++) {
        struct run *runs = file_runs(&layout->files[i]);
        for (size_t j = 0; j < file_run_count(&layout->files[i]); j++)
            if (runs[j].chunk != RUN_ZEROS)
                runs[j].chunk = numbers[runs[j].chunk];
    }
    return 0;
}

static int combine(const struct layout *first, const struct layout *second, choose_fn *choose, struct layout *out)
{
    out->lineage = second->lineage;
    if (buffer_append(&out->chunks, first->chunks.data, first->chunks.size) < 0 ||
        buffer_append(&out->chunks, second->chunks.data, second->chunks.size) < 0)
        return -ENOMEM;
    for (uint32_t i = 0; i < layout_chunk_count(out); i++)
        layout_chunks(out)[i].used_count = 0;

    for (size_t i = 0; i < second->file_count; i++) {
        const struct layout_file *file = &second->files[i];
        const struct layout_file *before = file->is_whole ? NULL : layout_find_forerunner(first, &file->facts);
        bool is_applying = choose == choose_latest;
        if (is_applying && !before && !file->is_whole)
            return -EBADMSG;
        struct layout_file *made = &out->files[out->file_count++];
        *made = (struct layout_file){ file->facts, .is_whole = !is_applying && !before };
        if (combine_file((struct cursor){ before }, (struct cursor){ file }, layout_chunk_count(first), choose, out,
                         made) < 0)
            return -ENOMEM;
    }
    return drop_unused_chunks(out);
}

int layout_apply(const struct layout *earlier, const struct layout *change, struct layout *out)
{
    return combine(earlier, change, choose_latest, out);
}

int layout_subtract(const struct layout *earlier, const struct layout *later, struct layout *out)
{
    return combine(earlier, later, choose_difference, out);
}
