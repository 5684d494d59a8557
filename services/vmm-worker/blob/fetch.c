/* Makes a volume from the store: as a clone of a template that this host has, with the differences written over it. */
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/vmm-worker/blob/crew.h"
#include "services/vmm-worker/blob/internal.h"
#include "services/vmm-worker/storage/file.h"
#include "services/vmm-worker/template/cache.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

struct piece {
    struct run run;
    size_t file;
};

struct fetch {
    const struct bundle *bundle;
    struct storage *storage;
    struct deadline deadline;
    const struct content *content;
    struct chain target;
    struct basis basis;
    struct layout change;

    int fds[LAYOUT_FILES_MAX];
    size_t open_count;
    struct buffer pieces; /* By chunk. */
    pthread_mutex_t lock;
    size_t next_piece;
};

static void fetch_clear(struct fetch *fetch)
{
    chain_clear(&fetch->target);
    basis_clear(&fetch->basis);
    layout_clear(&fetch->change);
    while (fetch->open_count > 0)
        closep(&fetch->fds[--fetch->open_count]);
    buffer_clear(&fetch->pieces);
}

/* A root image that this host has never uploaded is read once, to learn its chunks. The store has those already. */
static bool load_ancestor(struct fetch *fetch, struct volume_name name)
{
    struct blob_store *store = fetch->bundle->store;
    struct basis *basis = &fetch->basis;
    struct error unused = { 0 };
    struct mark mark;
    basis_clear(basis);
    if (!name.text[0] || local_open(fetch->storage, name, &basis->local, &unused) < 0)
        return false;
    if (local_read_mark(&basis->local, &mark) &&
        chain_load(store, &mark.index, &basis->chain, fetch->deadline, &unused) == 0)
        return basis->chain.layout.lineage.is_template;
    CLEANUP(upload_end) struct upload upload = { 0 };
    return text_after(name.text, ROOT_VOLUME_PREFIX) &&
           upload_begin(&upload, store, fetch->storage, fetch->deadline, &unused) == 0 &&
           basis_of_base(&upload, name, basis, &unused) == 0;
}

/* Another host's template may have the name of one of ours, and nothing else of it. */
static int plan(struct fetch *fetch)
{
    const struct layout *target = &fetch->target.layout;
    for (size_t i = 0; i < LAYOUT_ANCESTORS_MAX; i++) {
        struct volume_name name;
        text_copy(name.text, sizeof name.text, target->lineage.ancestors[i]);
        if (!load_ancestor(fetch, name))
            continue;
        int r = layout_subtract(&fetch->basis.chain.layout, target, &fetch->change);
        if (r < 0 || layout_page_count(&fetch->change) < layout_page_count(target))
            return r;
        layout_clear(&fetch->change);
    }
    basis_clear(&fetch->basis);
    return layout_subtract(&fetch->basis.chain.layout, target, &fetch->change);
}

static int remove_needless_files(const struct fetch *fetch, int directory)
{
    for (size_t i = 0; i < fetch->basis.local.file_count; i++) {
        const char *name = fetch->basis.local.files[i].facts.name;
        bool is_kept = false;
        for (size_t j = 0; j < fetch->change.file_count; j++)
            is_kept |= !fetch->change.files[j].is_whole && strcmp(fetch->change.files[j].facts.name, name) == 0;
        if (!is_kept && unlinkat(directory, name, 0) < 0)
            return -errno;
    }
    return 0;
}

static int prepare_file(struct fetch *fetch, int directory, const struct layout_file *file)
{
    int fd = file->is_whole ? file_create(directory, file->facts.name, file->facts.is_written_in_place)
                            : openat(directory, file->facts.name, O_WRONLY | O_CLOEXEC);
    size_t number = fetch->open_count++;
    fetch->fds[number] = fd;
    if (fd < 0 || ftruncate(fd, (off_t)file->facts.size_bytes) < 0)
        return -errno;
    for (size_t i = 0; i < file_run_count(file); i++) {
        struct piece piece = { file_runs(file)[i], number };
        if (piece.run.chunk != RUN_ZEROS) {
            if (buffer_append(&fetch->pieces, &piece, sizeof piece) < 0)
                return -ENOMEM;
        } else if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)(piece.run.page * BLOB_PAGE_BYTES),
                             (off_t)(piece.run.count * BLOB_PAGE_BYTES)) < 0) {
            return -errno;
        }
    }
    return 0;
}

static int by_chunk(const void *first, const void *second)
{
    const struct run *a = &((const struct piece *)first)->run, *b = &((const struct piece *)second)->run;
    return a->chunk != b->chunk ? (a->chunk > b->chunk) - (a->chunk < b->chunk)
                                : (int)a->chunk_page - (int)b->chunk_page;
}

/* All the pieces of the next chunk. */
static size_t take_pieces(struct fetch *fetch, const struct piece **out)
{
    const struct piece *pieces = (const struct piece *)fetch->pieces.data;
    LOCK_SCOPE(&fetch->lock);
    size_t first = fetch->next_piece;
    for (; fetch->next_piece < fetch->pieces.size / sizeof *pieces; fetch->next_piece++) {
        *out = &pieces[first];
        if (pieces[fetch->next_piece].run.chunk != pieces[first].run.chunk)
            break;
    }
    return fetch->next_piece - first;
}

static int fetch_next(void *context, struct error *err)
{
    struct fetch *fetch = context;
    const struct piece *pieces = NULL;
    size_t count = take_pieces(fetch, &pieces);
    if (count == 0)
        return 0;
    if (deadline_passed(fetch->deadline))
        return error_refuse(err, ERROR_UNAVAILABLE, "the download from the blob store has run out of time");

    const struct chunk *chunk = &layout_chunks(&fetch->change)[pieces->run.chunk];
    CLEANUP(buffer_clear) struct buffer pages = { 0 };
    int r = chunk_get(fetch->bundle->store, chunk->is_sealed ? &fetch->bundle->sealer : &sealer_none, &chunk->name,
                      CHUNK_BYTES, &pages, fetch->deadline, err);
    if (r < 0)
        return r;
    if (pages.size != chunk->page_count * BLOB_PAGE_BYTES)
        return error_refuse(err, ERROR_PRECONDITION, "%s does not fit its index", object_of_chunk(&chunk->name).text);
    for (const struct piece *piece = pieces; r == 0 && piece < pieces + count; piece++) {
        uint64_t offset = piece->run.page * BLOB_PAGE_BYTES;
        size_t size =
            MIN(piece->run.count * BLOB_PAGE_BYTES, fetch->change.files[piece->file].facts.size_bytes - offset);
        r = file_write_at(fetch->fds[piece->file], pages.data + piece->run.chunk_page * BLOB_PAGE_BYTES, size, offset);
    }
    return r < 0 ? error_errno(err, r, "cannot write the volume %s", fetch->content->name.text) : 1;
}

static int fill(const void *context, const char *path, struct error *err)
{
    struct fetch *fetch = (struct fetch *)context;
    CLEANUP(closep) int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int r = directory < 0 ? -errno : remove_needless_files(fetch, directory);
    for (size_t i = 0; r == 0 && i < fetch->change.file_count; i++)
        r = prepare_file(fetch, directory, &fetch->change.files[i]);
    if (r < 0)
        return error_errno(err, r, "cannot make the volume %s", fetch->content->name.text);

    if (fetch->pieces.size > 0)
        qsort(fetch->pieces.data, fetch->pieces.size / sizeof(struct piece), sizeof(struct piece), by_chunk);
    r = crew_run(fetch_next, fetch, err);
    for (size_t i = 0; r == 0 && i < fetch->change.file_count; i++) {
        const struct file_facts *facts = &fetch->change.files[i].facts;
        char file[PATH_MAX];
        text_format(file, sizeof file, "%s/%s", path, facts->name);
        r = facts->has_seal ? file_seal(file, false, err) : 0;
    }
    return r;
}

static int fetch_volume(struct fetch *fetch, struct error *err)
{
    const struct bundle *bundle = fetch->bundle;
    const struct content *content = fetch->content;
    int r = chain_load(bundle->store, &content->index, &fetch->target, fetch->deadline, err);
    if (r == 0 && plan(fetch) < 0)
        return error_no_memory(err);
    if (r == 0)
        r = storage_check_room(fetch->storage, layout_page_count(&fetch->change) * BLOB_PAGE_BYTES, err);
    const struct volume_name *source = fetch->basis.local.name.text[0] ? &fetch->basis.local.name : NULL;
    if (r == 0)
        r = volume_ensure_from(fetch->storage, content->name, source, fill, fetch, err);

    CLEANUP(local_clear) struct local made = { 0 };
    if (r == 0)
        r = local_open(fetch->storage, content->name, &made, err);
    if (r == 0)
        local_write_mark(&made, bundle->name, &content->index,
                         volume_is_base(made.name) ? &sealer_none : &bundle->sealer);
    return r;
}

/* Whoever wants a volume that is on its way waits for that. */
static int await_turn(struct arrivals *arrivals, struct arrival *own, struct deadline deadline, struct error *err)
{
    LOCK_SCOPE(&arrivals->lock);
    for (const struct arrival *other = LIST_FIRST(&arrivals->list); other;) {
        if (!volume_name_equals(other->volume, own->volume))
            other = LIST_NEXT(other, link);
        else if (deadline_cond_wait(deadline, &arrivals->changed, &arrivals->lock) == 0)
            other = LIST_FIRST(&arrivals->list);
        else
            return error_refuse(err, ERROR_UNAVAILABLE, "%s is still on its way from the blob store", own->volume.text);
    }
    LIST_INSERT_HEAD(&arrivals->list, own, link);
    return 0;
}

static void end_turn(struct arrivals *arrivals, struct arrival *own)
{
    LOCK_SCOPE(&arrivals->lock);
    LIST_REMOVE(own, link);
    pthread_cond_broadcast(&arrivals->changed);
}

int bundle_fetch(const struct bundle *bundle, struct storage *storage, struct deadline deadline, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < bundle->contents.count; i++) {
        const struct content *content = &bundle->contents.volumes[i];
        struct arrival arrival = { content->name };
        r = await_turn(&bundle->store->arrivals, &arrival, deadline, err);
        if (r < 0)
            break;
        CLEANUP(fetch_clear)
        struct fetch fetch = { bundle, storage, deadline, content, .lock = PTHREAD_MUTEX_INITIALIZER };
        r = volume_exists(storage, content->name) ? 0 : fetch_volume(&fetch, err);
        end_turn(&bundle->store->arrivals, &arrival);
    }
    return r;
}
