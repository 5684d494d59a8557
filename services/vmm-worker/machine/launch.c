/* The ways in which a machine comes to be. */
#include "lib/cleanup.h"
#include "lib/log.h"
#include "services/vmm-worker/machine/internal.h"
#include "services/vmm-worker/machine/warm_pool.h"
#include "services/vmm-worker/storage/file.h"

#include <string.h>
#include <sys/param.h>

#define TURN_WAIT_MAX_MS 15000

void vm_plan_init(struct vm_plan *plan, const struct storage *storage, const struct worker_settings *settings,
                  const struct machine_place *place, const struct slot *slot)
{
    plan->spec = (struct vm_spec){
        .slot = slot,
        .vcpus = place->size.vcpus,
        .memory_mib = place->size.memory_mib,
        .kernel = volume_path(storage, place->kernel, KERNEL_FILE, plan->kernel),
        .initramfs = volume_path(storage, place->kernel, KERNEL_INITRAMFS_FILE, plan->initramfs),
        .kernel_arguments = settings->kernel_arguments,
        .cpu_baseline = settings->cpu_baseline,
        .drives = { { volume_path(storage, place->disk, VOLUME_DISK_FILE, plan->disk) },
                    { volume_path(storage, place->kernel, KERNEL_MODULES_FILE, plan->modules), .is_read_only = true } },
        .drive_count = 2,
        .disk_rate = settings->disk_rate_mib << 20,
        .network_rate = settings->network_rate_mib << 20,
    };
}

static const struct vm_spec *plan_init(struct vm_plan *plan, const struct machine *machine)
{
    vm_plan_init(plan, machine->machines->storage, machine->machines->settings, &machine->place, &machine->slot);
    return &plan->spec;
}

static int check_image(const char *directory, const struct manifest *host, struct error *err)
{
    struct manifest made;
    int r = manifest_check_image(directory, host, &made, err);
    if (r == 0 && !machine_size_equals(made.size, host->size))
        r = error_refuse(err, ERROR_PRECONDITION, "it has another size: %u vCPUs, %u MiB of memory and %u MiB of disk",
                         made.size.vcpus, made.size.memory_mib, made.size.disk_mib);
    return r < 0 ? error_wrap(err, r, "cannot load the saved memory") : 0;
}

static int take_slot(struct machine *machine, enum launch_purpose purpose, struct deadline deadline, struct error *err)
{
    struct machines *machines = machine->machines;
    struct cgroup_limits limits = machine_limits(machine->place.size);
    int r = slot_create(machines->slots, &limits, &machine->slot, err);
    if (r < 0)
        return r;
    machine->has_slot = true;
    machine->place.slot = machine->slot.index;

    if (purpose == LAUNCH_FOR_POOL)
        r = cgroup_set_background(machine->slot.cgroup, true, err);
    machine->has_network = r == 0 && purpose != LAUNCH_FOR_TEMPLATE;
    if (machine->has_network)
        r = machines->hooks.attach_network(machines->hooks.context, machine->slot.index, deadline, err);
    return r;
}

/* Takes the VMM that the manifest in the directory names, if the host has that. */
static void match_driver(struct machine *machine, const char *directory)
{
    struct manifest made;
    if (manifest_read(directory, &made, &(struct error){ 0 }) < 0)
        return;
    manifest_compatibility(&made, machine->compatibility);
    const struct driver *driver = machines_driver_for(machine->machines, machine->compatibility);
    if (driver)
        machine->driver = driver;
}

int machine_launch(struct machine *machine, enum launch_purpose purpose, struct deadline deadline, struct error *err)
{
    bool has_image = machine->place.image.text[0];
    char image[PATH_MAX];
    volume_path(machine->machines->storage, machine->place.image, NULL, image);
    if (has_image && machine->machines->elders.count > 0)
        match_driver(machine, image);
    const struct driver *driver = machine->driver;
    struct manifest host = manifest_of_host(driver, &machine->machines->cpu, machine->place.size);
    manifest_compatibility(&host, machine->compatibility);

    int r = has_image ? check_image(image, &host, err) : 0;
    if (r == 0)
        r = take_slot(machine, purpose, deadline, err);
    if (r == 0)
        r = manifest_write(&host, machine->slot.dir, err);
    if (r < 0)
        return r;

    struct vm_plan plan;
    r = has_image ? driver->restore(driver, plan_init(&plan, machine), image, deadline, &machine->vm, err)
                  : driver->boot(driver, plan_init(&plan, machine), deadline, &machine->vm, err);
    return machine_explain(machine, r, err);
}

static int clone_template(struct machines *machines, const struct template *template, enum launch_purpose purpose,
                          struct channel *channel, struct deadline deadline, struct machine **out, struct error *err)
{
    CLEANUP(draft_clear) struct draft disk = { machines->storage };
    int r = draft_start(&disk, volume_name_new("disk_"), &template->disk, err);
    if (r < 0)
        return r;

    struct machine_place place = { 0, template->size, disk.name, template->image, machines->catalog->kernel };
    CLEANUP(machine_destroyp) struct machine *machine = machine_new(machines, &place, channel);
    if (!machine)
        return error_no_memory(err);
    const struct authority *authority = &machine->authority;
    r = authority_generate(&machine->authority, err);
    if (r == 0)
        r = machine_launch(machine, purpose, deadline, err);
    if (r == 0)
        r = machine_resume(machine, deadline, err);
    if (r == 0)
        r = machine_trust(machine, (struct span){ authority->certificate, authority->certificate_size }, deadline, err);
    if (r < 0)
        return r;

    draft_keep(&disk);
    *out = TAKE(machine);
    return 0;
}

/* A burst ends sooner, and most of it far sooner, if its restores take turns. One that gets none in time goes without.
 */
static int clone_in_turn(struct machines *machines, const struct template *template, enum launch_purpose purpose,
                         struct channel *channel, struct deadline deadline, struct machine **out, struct error *err)
{
    struct deadline patience = deadline_in((uint64_t)MIN(deadline_left_ms(deadline) / 2, TURN_WAIT_MAX_MS));
    bool has_turn = purpose == LAUNCH_FOR_SANDBOX && deadline_sem_wait(patience, &machines->restore_turns) == 0;
    int r = clone_template(machines, template, purpose, channel, deadline, out, err);
    if (has_turn)
        sem_post(&machines->restore_turns);
    return r;
}

int machine_clone(struct machines *machines, const struct root_image *root, struct machine_size size,
                  enum launch_purpose purpose, struct channel *channel, struct deadline deadline, struct machine **out,
                  struct error *err)
{
    for (bool is_first_try = true;; is_first_try = false) {
        struct template template;
        int r = template_acquire(machines->templates, root, size, deadline, &template, err);
        if (r < 0)
            return r;

        r = clone_in_turn(machines, &template, purpose, channel, deadline, out, err);
        bool is_damaged = r < 0 && r != -ENOSPC && err->kind == ERROR_PRECONDITION;
        if (is_damaged) {
            log_warn("dropping the template %s: %s", template.image.text, err->message);
            template_discard(machines->templates, template.image);
        }
        template_release(machines->templates, template.image);
        if (!is_damaged || !is_first_try)
            return r;
    }
}

static int hand_over(struct machine **machine, struct machine **out, struct error *err)
{
    int r = machine_hand_over(*machine, err);
    if (r == 0)
        *out = TAKE(*machine);
    return r;
}

int machine_create(struct machines *machines, const char *template_name, struct machine_size size,
                   struct channel *channel, struct deadline deadline, struct machine **out, struct error *err)
{
    const struct root_image *root = NULL;
    int r = catalog_find(machines->catalog, template_name, &root, err);
    if (r == 0)
        r = storage_check_room(machines->storage, 0, err);
    if (r < 0)
        return r;

    CLEANUP(machine_scrapp) struct machine *machine = warm_pool_claim(machines->warm_pool, root, size, channel);
    if (!machine)
        r = machine_clone(machines, root, size, LAUNCH_FOR_SANDBOX, channel, deadline, &machine, err);
    return r < 0 ? r : hand_over(&machine, out, err);
}

int machine_restore(struct machines *machines, const struct machine_place *place, struct channel *channel,
                    struct deadline deadline, struct machine **out, struct error *err)
{
    if (!place->image.text[0])
        return error_refuse(err, ERROR_PRECONDITION, "there is no saved memory to load");
    int r = machines_check_image(machines, place->image, err);
    if (r < 0)
        return error_wrap(err, r, "cannot load the saved memory");

    CLEANUP(machine_destroyp) struct machine *machine = machine_new(machines, place, channel);
    if (!machine)
        return error_no_memory(err);
    machine->has_moved = true;
    r = machine_launch(machine, LAUNCH_FOR_SANDBOX, deadline, err);
    return r < 0 ? r : hand_over(&machine, out, err);
}

int machine_boot(struct machines *machines, const struct machine_place *place, struct channel *channel,
                 struct deadline deadline, struct machine **out, struct error *err)
{
    struct machine_place cold = { .size = place->size, .disk = place->disk, .kernel = machines->catalog->kernel };
    CLEANUP(machine_destroyp) struct machine *machine = machine_new(machines, &cold, channel);
    if (!machine)
        return error_no_memory(err);

    char disk[PATH_MAX];
    int r = storage_check_room(machines->storage, 0, err);
    if (r == 0)
        r = disk_grow(volume_path(machines->storage, cold.disk, VOLUME_DISK_FILE, disk), cold.size.disk_mib, err);
    if (r == 0)
        r = machine_launch(machine, LAUNCH_FOR_SANDBOX, deadline, err);
    if (r == 0)
        r = machine_connect(machine, deadline, err);
    return r < 0 ? r : hand_over(&machine, out, err);
}

static int take_over_vm(struct machine *machine, struct deadline deadline, struct error *err)
{
    match_driver(machine, machine->slot.dir);
    const struct driver *driver = machine->driver;
    struct manifest made;
    if (manifest_read(machine->slot.dir, &made, err) == 0 && strcmp(made.driver, driver->name) != 0)
        return error_refuse(err, ERROR_PRECONDITION, "its VM ran on the driver \"%s\", and this host now has \"%s\"",
                            made.driver, driver->name);

    struct vm_plan plan;
    int r = driver->adopt(driver, plan_init(&plan, machine), deadline, &machine->vm, err);
    if (r == -ESRCH)
        error_add_detail(err, "reason", slot_find_cause(&machine->slot, -1, err));
    return r;
}

int machine_adopt(struct machines *machines, const struct machine_place *place, struct channel *channel,
                  struct deadline deadline, struct machine **out, struct error *err)
{
    CLEANUP(machine_destroyp) struct machine *machine = machine_new(machines, place, channel);
    if (!machine)
        return error_no_memory(err);
    if (slot_adopt(machines->slots, place->slot, &machine->slot, err) < 0) {
        error_set(err, -ESRCH, "the VM is gone, as after a restart of the host");
        error_add_detail(err, "reason", "vmm_exited");
        return -ESRCH;
    }
    machine->has_slot = machine->has_network = machine->has_moved = true;

    int r = take_over_vm(machine, deadline, err);
    return r < 0 ? r : hand_over(&machine, out, err);
}
