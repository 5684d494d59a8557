/* The volumes of sandboxes and snapshots, apart from any VM. */
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/vmm-worker/machine/internal.h"
#include "services/vmm-worker/machine/working_set.h"
#include "services/vmm-worker/storage/file.h"

struct storage *machines_storage(const struct machines *machines)
{
    return machines->storage;
}

/* What finds no room is a leftover. What fails otherwise is swept at the next start. */
static void remove_unless_shared(struct machines *machines, struct volume_name volume)
{
    struct error err = { 0 };
    bool is_shared = catalog_owns(machines->catalog, volume) || template_cache_owns(machines->templates, volume);
    int r = is_shared ? 0 : volume_remove(machines->storage, volume, &err);
    if (r < 0 && r != -ENOSPC)
        log_warn("%s", err.message);
}

int machines_sweep_volumes(struct machines *machines, struct error *err)
{
    CLEANUP(freep) struct volume_name *volumes = NULL;
    size_t count = 0;
    int r = storage_list(machines->storage, &volumes, &count, err);
    for (size_t i = 0; r == 0 && i < count; i++)
        if (holdings_count(&machines->holdings, volumes[i]) == 0)
            remove_unless_shared(machines, volumes[i]);
    return r;
}

int machines_hold_volumes(struct machines *machines, const char *holder, const struct volume_name *volumes,
                          size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        int r = holdings_add(&machines->holdings, holder, volumes[i]);
        if (r < 0)
            return error_errno(err, r, "cannot hold the volume %s", volumes[i].text);
    }
    return 0;
}

void machines_release_volumes(struct machines *machines, const char *holder, const struct volume_name *kept,
                              size_t kept_count)
{
    for (struct volume_name orphan; holdings_drop_next(&machines->holdings, holder, kept, kept_count, &orphan);) {
        if (!text_after(orphan.text, KERNEL_VOLUME_PREFIX))
            remove_unless_shared(machines, orphan);
        holdings_end_removal(&machines->holdings, orphan);
    }
}

/* They go by way of a holder, since a sandbox that has come back may need one again. */
bool machines_remove_leftovers(struct machines *machines)
{
    CLEANUP(buffer_clear) struct buffer leftovers = storage_take_leftovers(machines->storage);
    size_t count = leftovers.size / sizeof(struct volume_name);
    if (count == 0)
        return false;
    struct error err = { 0 };
    if (machines_hold_volumes(machines, "leftovers", (const void *)leftovers.data, count, &err) < 0)
        log_warn("%s", err.message);
    machines_release_volumes(machines, "leftovers", NULL, 0);
    return true;
}

int machines_check_room(struct machines *machines, struct error *err)
{
    return storage_check_room(machines->storage, 0, err);
}

/* btrfs writes out the source's data, and commits, before it reports a snapshot as made. */
int machines_clone_disk(struct machines *machines, const char *holder, struct volume_name disk, struct volume_name *out,
                        struct error *err)
{
    CLEANUP(draft_clear) struct draft clone = { machines->storage };
    int r = draft_start(&clone, volume_name_new("disk_"), &disk, err);
    if (r == 0)
        r = machines_hold_volumes(machines, holder, &clone.name, 1, err);
    if (r == 0)
        *out = draft_keep(&clone);
    return r;
}

/* Whether this host can load it is another question, which a launch asks. */
int machines_check_image(struct machines *machines, struct volume_name image, struct error *err)
{
    char path[PATH_MAX];
    struct manifest made;
    int r = manifest_read(volume_path(machines->storage, image, NULL, path), &made, err);
    if (r == 0)
        r = manifest_check_image(path, &made, &made, err);
    return r < 0 ? r : file_check_seal(volume_path(machines->storage, image, IMAGE_MEMORY_FILE, path), err);
}

void machines_prefetch_image(struct machines *machines, struct volume_name image)
{
    char path[PATH_MAX];
    working_set_prefetch(machines->chores, volume_path(machines->storage, image, NULL, path));
}
