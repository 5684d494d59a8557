/* Finds what the store has already of a volume. Any basis gives the right result; a near one makes it cheap. */
#include "lib/cleanup.h"
#include "lib/extents.h"
#include "lib/text.h"
#include "services/vmm-worker/blob/internal.h"
#include "services/vmm-worker/template/cache.h"

#include <fcntl.h>
#include <string.h>

#define BASES "bases"

static bool is_template_base(struct volume_name volume)
{
    return text_after(volume.text, ROOT_VOLUME_PREFIX) || text_after(volume.text, TEMPLATE_VOLUME_PREFIX);
}

bool volume_is_base(struct volume_name volume)
{
    return is_template_base(volume) || text_after(volume.text, KERNEL_VOLUME_PREFIX);
}

void basis_clear(struct basis *basis)
{
    local_clear(&basis->local);
    chain_clear(&basis->chain);
}

static bool lists_index(const struct contents *contents, const struct hash *index)
{
    for (size_t i = 0; i < contents->count; i++)
        if (memcmp(&contents->volumes[i].index, index, sizeof *index) == 0)
            return true;
    return false;
}

/* Its chunks are safe if its bundle is there after this upload's notice, and none of them was condemned before.
 * Returns 1 if it serves, 0 if not, or a negative errno. */
static int try_volume(struct upload *upload, const struct sealer *sealer, struct volume_name name, struct basis *out,
                      struct error *err)
{
    struct mark mark;
    struct contents contents;
    basis_clear(out);
    if (!name.text[0] || local_open(upload->storage, name, &out->local, err) < 0 ||
        !local_read_mark(&out->local, &mark))
        return 0;
    int r = bundle_read(upload->store, mark.bundle, NULL, &contents, NULL, upload->deadline, err);
    if (r == 0 && !lists_index(&contents, &mark.index))
        return 0;
    if (r == 0)
        r = chain_load(upload->store, &mark.index, &out->chain, upload->deadline, err);
    if (r < 0)
        return err->kind == ERROR_NOT_FOUND || err->kind == ERROR_PRECONDITION ? 0 : r;

    bool has_same_key = memcmp(&mark.fingerprint, &sealer->fingerprint, sizeof mark.fingerprint) == 0;
    return (has_same_key || out->chain.layout.lineage.is_template) &&
           !chain_needs_any(&out->chain, &upload->condemned, NULL);
}

static int drop_if_gone(void *context, const char *bundle, struct error *err)
{
    struct upload *upload = context;
    struct volume_name volume;
    text_copy(volume.text, sizeof volume.text, basename(bundle));
    return volume_exists(upload->storage, volume) ? 0 : blob_drop(upload->store, bundle, upload->deadline, err);
}

/* Each host keeps a bundle for each of its bases. Hosts that have the same one share its chunks. */
static int send_base(struct upload *upload, struct volume_name base, struct error *err)
{
    static const struct basis none = { 0 };
    char directory[BLOB_NAME_SIZE], bundle[BLOB_NAME_SIZE];
    text_format(directory, sizeof directory, BASES "/%s", upload->store->host_name);
    text_format(bundle, sizeof bundle, "%s/%s", directory, base.text);
    CLEANUP(local_clear) struct local local = { 0 };
    struct contents contents = { 1, { { base } } };
    int r = local_open(upload->storage, base, &local, err);
    if (r == 0)
        r = pack_volume(upload, &sealer_none, &local, true, &none, &contents.volumes[0].index, err);
    if (r == 0)
        r = bundle_write(upload, bundle, &contents, &sealer_none, (struct span){ 0 }, err);
    if (r < 0)
        return r;
    local_write_mark(&local, bundle, &contents.volumes[0].index, &sealer_none);
    return blob_list(upload->store, directory, drop_if_gone, upload, upload->deadline, err);
}

int basis_of_base(struct upload *upload, struct volume_name base, struct basis *out, struct error *err)
{
    int r = try_volume(upload, &sealer_none, base, out, err);
    if (r == 0) {
        LOCK_SCOPE(&upload->store->base_lock);
        r = try_volume(upload, &sealer_none, base, out, err);
        if (r == 0 && (r = send_base(upload, base, err)) == 0)
            r = try_volume(upload, &sealer_none, base, out, err);
    }
    if (r <= 0)
        basis_clear(out);
    /* A template can be evicted at any time. */
    return r < 0 && r != -ESTALE ? r : 0;
}

static int count_shared(void *context, const struct stretch *stretch)
{
    *(uint64_t *)context += stretch->is_in_same_place ? stretch->size_bytes : 0;
    return 0;
}

static uint64_t shared_bytes(const struct storage *storage, const struct local *volume, struct volume_name base)
{
    uint64_t total = 0;
    for (size_t i = 0; i < volume->file_count; i++) {
        const struct local_file *file = &volume->files[i];
        char path[PATH_MAX];
        CLEANUP(closep) int fd = open(volume_path(storage, base, file->facts.name, path), O_RDONLY | O_CLOEXEC);
        if (fd >= 0)
            (void)extents_compare(file->fd, fd, file->facts.size_bytes, count_shared, &total);
    }
    return total;
}

static int find_base(const struct storage *storage, const struct local *volume, struct volume_name *out,
                     struct error *err)
{
    CLEANUP(freep) struct volume_name *names = NULL;
    size_t count = 0;
    uint64_t most = 0;
    int r = storage_list(storage, &names, &count, err);
    for (size_t i = 0; r == 0 && i < count; i++) {
        uint64_t shared = is_template_base(names[i]) ? shared_bytes(storage, volume, names[i]) : 0;
        if (shared > most) {
            most = shared;
            *out = names[i];
        }
    }
    return r;
}

int basis_choose(struct upload *upload, const struct sealer *sealer, const struct local *volume,
                 struct volume_name named, struct basis *out, struct error *err)
{
    if (volume_is_base(volume->name))
        return basis_of_base(upload, volume->name, out, err);

    struct mark mark;
    bool is_marked = local_read_mark(volume, &mark);
    const struct volume_name relatives[] = { is_marked ? volume->name : (struct volume_name){ "" }, named,
                                             mark.volume };
    for (size_t i = 0; !upload->is_repair && i < ARRAY_SIZE(relatives); i++) {
        int r = try_volume(upload, sealer, relatives[i], out, err);
        if (r != 0)
            return r < 0 ? r : 0;
    }
    basis_clear(out);
    struct volume_name base = { 0 };
    int r = find_base(upload->storage, volume, &base, err);
    return r < 0 || !base.text[0] ? r : basis_of_base(upload, base, out, err);
}
