/* Which chunk has each page of a volume, and the arithmetic on that. It does no I/O. */
#pragma once

#include "lib/id.h"
#include "services/vmm-worker/blob/envelope.h"

#define BLOB_PAGE_BYTES ((size_t)4096)
#define CHUNK_PAGES 256
#define CHUNK_BYTES (CHUNK_PAGES * BLOB_PAGE_BYTES)
#define LAYOUT_FILES_MAX 16
#define LAYOUT_FILE_MAX_BYTES ((uint64_t)8 << 40)
#define LAYOUT_ANCESTORS_MAX 2

/* In the place of a chunk's number. Only a change has such runs: in a layout, zeros are what no run covers. */
#define RUN_ZEROS UINT32_MAX

struct chunk {
    struct hash name;
    uint32_t page_count;
    uint32_t used_count;
    bool is_sealed;
    bool is_of_template;
};

struct run {
    uint32_t page;
    uint32_t count;
    uint32_t chunk;
    uint32_t chunk_page;
};

struct file_facts {
    char name[NAME_SIZE];
    uint64_t size_bytes;
    bool is_written_in_place;
    bool has_seal;
};

struct layout_file {
    struct file_facts facts;
    bool is_whole;      /* In a change: nothing of the file before shows through. */
    struct buffer runs; /* In order, and apart. */
};

struct lineage {
    bool is_template;
    char ancestors[LAYOUT_ANCESTORS_MAX][ID_SIZE]; /* See BlobIndex. */
};

/* A whole volume, or a change to one. Declare as `CLEANUP(layout_clear) struct layout layout = { 0 };`. */
struct layout {
    struct lineage lineage;
    struct buffer chunks;
    size_t file_count;
    struct layout_file files[LAYOUT_FILES_MAX];
};

void layout_clear(struct layout *layout);

static inline struct chunk *layout_chunks(const struct layout *layout)
{
    return (struct chunk *)layout->chunks.data;
}

static inline uint32_t layout_chunk_count(const struct layout *layout)
{
    return (uint32_t)(layout->chunks.size / sizeof(struct chunk));
}

static inline struct run *file_runs(const struct layout_file *file)
{
    return (struct run *)file->runs.data;
}

static inline size_t file_run_count(const struct layout_file *file)
{
    return file->runs.size / sizeof(struct run);
}

static inline uint32_t pages_in(uint64_t size_bytes)
{
    return (uint32_t)((size_bytes + BLOB_PAGE_BYTES - 1) / BLOB_PAGE_BYTES);
}

/* The earlier layout's file of that name, if this one can be told as a change to it. Otherwise NULL. */
const struct layout_file *layout_find_forerunner(const struct layout *earlier, const struct file_facts *facts);

/* The pages that its runs take from chunks. */
uint64_t layout_page_count(const struct layout *layout);

/* The rest return 0 or -ENOMEM, and fill an empty layout. */

/* The run lies after all others. It joins the last if it goes on from that. */
int file_add_run(struct layout_file *file, struct run run);

/* These two keep only the chunks that are used, and count how much. -EBADMSG if the change does not fit the layout. */
int layout_apply(const struct layout *earlier, const struct layout *change, struct layout *out);
int layout_subtract(const struct layout *earlier, const struct layout *later, struct layout *out);
