/* Copies of a machine's memory, and of its disk while it runs. */
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/vmm-worker/machine/internal.h"
#include "services/vmm-worker/machine/working_set.h"
#include "services/vmm-worker/storage/file.h"

/* How long the guest may take to freeze, and after how long it thaws by itself. */
#define FREEZE_WAIT_MS 10000
#define FROZEN_MAX_MS 5000

/* Damage to an image would pass to every one that is cloned from it. */
static int choose_basis(struct machine *machine, struct volume_name last_image, struct volume_name *out,
                        struct error *err)
{
    if (last_image.text[0]) {
        struct error damage = { 0 };
        *out = last_image;
        if (machines_check_image(machine->machines, last_image, &damage) == 0)
            return 0;
        log_warn("not saving over %s: %s", last_image.text, damage.message);
    }
    *out = machine->place.image;
    int r = out->text[0] && !machine->holds_template ? machines_check_image(machine->machines, *out, err) : 0;
    return r < 0 ? error_wrap(err, r, "the saved memory that the VM runs on is damaged") : 0;
}

int machine_draft_image(struct machine *machine, const char *holder, struct volume_name last_image,
                        struct image_draft *out, struct error *err)
{
    struct storage *storage = machine->machines->storage;
    struct volume_name basis;
    CLEANUP(draft_clear) struct draft draft = { storage };
    int r = choose_basis(machine, last_image, &basis, err);
    if (r == 0)
        r = draft_start(&draft, volume_name_new("image_"), basis.text[0] ? &basis : NULL, err);
    if (r == 0)
        r = machines_hold_volumes(machine->machines, holder, &draft.name, 1, err);
    if (r < 0)
        return r;

    char directory[PATH_MAX];
    working_set_record(machine->vm->process.pid, machine->place.size.memory_mib,
                       volume_path(storage, draft.name, NULL, directory));
    *out = (struct image_draft){ draft_keep(&draft), basis };
    return 0;
}

int machine_save(struct machine *machine, const struct image_draft *image, struct deadline deadline, struct error *err)
{
    struct storage *storage = machine->machines->storage;
    char directory[PATH_MAX];
    char basis[PATH_MAX];
    channel_disconnect(machine->channel);
    int r = machine->driver->save(machine->vm, volume_path(storage, image->name, NULL, directory),
                                  image->basis.text[0] ? volume_path(storage, image->basis, NULL, basis) : NULL,
                                  deadline, err);
    return storage_explain(storage, machine_explain(machine, r, err), err);
}

/* The manifest is the one from the VM's start: an adopted VMM may be older than the host's. */
static int seal(struct machine *machine, struct volume_name image, const char *template_key, bool is_durable,
                struct error *err)
{
    struct storage *storage = machine->machines->storage;
    struct manifest manifest;
    int r = manifest_read(machine->slot.dir, &manifest, err);
    if (r < 0)
        return error_wrap(err, r, "cannot tell what started this VM");
    text_copy(manifest.template_key, sizeof manifest.template_key, template_key);

    char path[PATH_MAX];
    r = file_seal(volume_path(storage, image, IMAGE_MEMORY_FILE, path), is_durable, err);
    if (r == 0 && is_durable)
        r = volume_flush(storage, image, err);
    if (r == 0)
        r = manifest_seal(&manifest, volume_path(storage, image, NULL, path), err);
    return storage_explain(storage, r, err);
}

int machine_seal_image(struct machine *machine, struct volume_name image, bool is_durable, struct error *err)
{
    return seal(machine, image, "", is_durable, err);
}

int machine_save_into(struct machine *machine, struct volume_name image, const char *template_key,
                      struct deadline deadline, struct error *err)
{
    struct storage *storage = machine->machines->storage;
    int r = machine_save(machine, &(struct image_draft){ image }, deadline, err);
    if (r == 0)
        r = storage_explain(storage, volume_flush(storage, machine->place.disk, err), err);
    return r < 0 ? r : seal(machine, image, template_key, true, err);
}

static int set_frozen(struct machine *machine, bool is_frozen, struct deadline deadline, struct error *err)
{
    Guest__Empty empty = GUEST__EMPTY__INIT;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.wait_ms = FROZEN_MAX_MS;
    request.call_case = is_frozen ? GUEST__REQUEST__CALL_FREEZE : GUEST__REQUEST__CALL_THAW;
    request.freeze = &empty; /* A thaw has the same place and type. */
    return channel_ask(machine->channel, &request, NULL, deadline_earlier(deadline, deadline_in(FREEZE_WAIT_MS)), err);
}

/* A clone that is given up stays with its holder, who lets go of it later. */
static int clone_frozen(struct machine *machine, const char *holder, struct deadline deadline, struct volume_name *out,
                        struct error *err)
{
    int r = set_frozen(machine, true, deadline, err);
    if (r == 0)
        r = machines_clone_disk(machine->machines, holder, machine->place.disk, out, err);
    /* In any case: a freeze that was late may yet begin. */
    struct error unused;
    int thawed = set_frozen(machine, false, deadline, r < 0 ? &unused : err);
    return r < 0 ? r : thawed;
}

int machine_clone_live_disk(struct machine *machine, const char *holder, struct deadline deadline,
                            struct volume_name *out, uint64_t *standstill_us, struct error *err)
{
    channel_set_gate(machine->channel, false);
    uint64_t started_us = clock_monotonic_us();
    int r = clone_frozen(machine, holder, deadline, out, err);
    if (r < 0) {
        log_warn("pausing the VM in slot %u to copy its disk: %s", machine->place.slot, err->message);
        r = machine_pause(machine, deadline, err);
        if (r == 0)
            r = machines_clone_disk(machine->machines, holder, machine->place.disk, out, err);
        if (r == 0)
            r = machine_resume(machine, deadline, err);
    }
    *standstill_us = clock_monotonic_us() - started_us;
    return r;
}
