/* Boots a root image that no sandbox owns: to save it as a template, or only to prove a driver. */
#include "lib/cleanup.h"
#include "lib/log.h"
#include "services/vmm-worker/machine/internal.h"
#include "services/vmm-worker/storage/file.h"

#include <inttypes.h>

#define TRIAL_MEMORY_MIB 128
/* About what a booted guest's memory and the growth of its file system take. */
#define TEMPLATE_BYTES ((uint64_t)128 << 20)

struct oven {
    struct draft disk;
    struct channel *channel;
    struct machine *machine;
};

static void oven_clear(struct oven *oven)
{
    machine_destroyp(&oven->machine);
    channel_freep(&oven->channel);
    draft_clear(&oven->disk);
}

static int oven_boot(struct oven *oven, struct machines *machines, const struct driver *driver,
                     const struct template *template, struct deadline deadline, struct error *err)
{
    struct machine_place place = { .size = template->size,
                                   .disk = template->disk,
                                   .kernel = machines->catalog->kernel };
    oven->channel = channel_new();
    oven->machine = oven->channel ? machine_new(machines, &place, oven->channel) : NULL;
    if (!oven->machine)
        return error_no_memory(err);
    oven->machine->driver = driver;

    char path[PATH_MAX];
    int r = draft_start(&oven->disk, place.disk, &template->root->volume, err);
    if (r == 0)
        r = disk_grow(volume_path(machines->storage, place.disk, VOLUME_DISK_FILE, path), place.size.disk_mib, err);
    if (r == 0)
        r = machine_launch(oven->machine, LAUNCH_FOR_TEMPLATE, deadline, err);
    return r < 0 ? r : machine_connect(oven->machine, deadline, err);
}

/* Or every clone would write the same blocks to a disk of its own. */
static int flush_guest(struct channel *channel, struct deadline deadline, struct error *err)
{
    Guest__Empty empty = GUEST__EMPTY__INIT;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_SYNC;
    request.sync = &empty;
    return channel_ask(channel, &request, NULL, deadline, err);
}

int machines_bake(void *context, const struct template *template, struct deadline deadline, struct error *err)
{
    struct machines *machines = context;
    uint64_t started_ms = clock_monotonic_ms();
    CLEANUP(oven_clear) struct oven oven = { .disk = { machines->storage } };
    CLEANUP(draft_clear) struct draft image = { machines->storage };

    int r = storage_check_room(machines->storage, TEMPLATE_BYTES, err);
    if (r == 0)
        r = oven_boot(&oven, machines, machines->driver, template, deadline, err);
    if (r == 0)
        r = machine_rehearse(oven.machine, deadline, err);
    if (r == 0)
        r = flush_guest(oven.channel, deadline, err);
    if (r == 0)
        r = machine_pause(oven.machine, deadline, err);
    if (r == 0)
        r = draft_start(&image, template->image, NULL, err);
    if (r == 0)
        r = machine_save_into(oven.machine, image.name, template->key, deadline, err);
    if (r < 0)
        return error_wrap(err, r, "cannot boot the template \"%s\"", template->root->name);

    draft_keep(&oven.disk);
    draft_keep(&image);
    log_info("booted the template %s with %u vCPUs, %u MiB of memory and %u MiB of disk in %" PRIu64 " ms",
             template->root->name, template->size.vcpus, template->size.memory_mib, template->size.disk_mib,
             clock_monotonic_ms() - started_ms);
    return 0;
}

int machines_try_driver(void *context, const struct driver *driver, struct deadline deadline, struct error *err)
{
    struct machines *machines = context;
    const struct root_image *root = &machines->catalog->roots[0];
    struct template trial = {
        .root = root,
        .size = { 1, TRIAL_MEMORY_MIB, (unsigned)(root->size_bytes >> 20) + 1 },
        .disk = volume_name_new("draft_"),
    };
    CLEANUP(oven_clear) struct oven oven = { .disk = { machines->storage } };
    return oven_boot(&oven, machines, driver, &trial, deadline, err);
}
