#include "services/vmm-worker/driver/firecracker.h"

#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "lib/text.h"
#include "services/vmm-worker/driver/firecracker_client.h"
#include "services/vmm-worker/driver/firecracker_jailer.h"
#include "services/vmm-worker/host/jail.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

/* With reboot=k, a reboot or a panic ends the VMM. ACPI stays on: it is how this kernel finds virtio devices. */
#define KERNEL_ARGUMENTS "console=ttyS0 quiet reboot=k panic=-1 pci=off 8250.nr_uarts=1"
#define GUEST_CID 3
#define INTERFACE_ID "eth0"
#define INTERFACE_PATH "/network-interfaces/" INTERFACE_ID

/* Names in the jail. */
#define KERNEL_FILE "kernel"
#define INITRAMFS_FILE "initramfs"
#define LOADED_DIR "loaded/"
#define SAVED_DIR "saved/"

/* A link, out of the VMM's reach, to the image that the log of dirty pages is relative to. It is absent until the first
 * save. Any save empties that log, even one that fails. */
#define LOG_BASIS_LINK "dirty-since"
#define NO_BASIS "-"

struct firecracker_driver {
    struct driver driver;
    struct jailer jailer;
    bool allows_unfiltered;
    atomic_bool ran_unfiltered;
};

struct drive_name {
    char id[16]; /* Also its file's name in the jail. */
    char api_path[32];
};

static const char *const image_files[] = { IMAGE_MEMORY_FILE, IMAGE_STATE_FILE };

static struct drive_name drive_name(size_t index)
{
    struct drive_name name;
    text_format(name.id, sizeof name.id, "drive%zu", index);
    text_format(name.api_path, sizeof name.api_path, "/drives/%s", name.id);
    return name;
}

/* A bucket of size 0 is no limit, and lifts one that a snapshot held. */
static json_t *rate_limiter(uint64_t bytes_per_second)
{
    return json_pack("{s:{s:I, s:i}}", "bandwidth", "size", (json_int_t)bytes_per_second, "refill_time", 1000);
}

static int put(const struct firecracker *fc, const char *path, json_t *body, struct deadline deadline,
               struct error *err)
{
    return firecracker_call(fc, (struct firecracker_request){ "PUT", path, body }, NULL, deadline, err);
}

static int patch(const struct firecracker *fc, const char *path, json_t *body, struct deadline deadline,
                 struct error *err)
{
    return firecracker_call(fc, (struct firecracker_request){ "PATCH", path, body }, NULL, deadline, err);
}

static int ask_has_guest(const struct firecracker *fc, bool *out, struct deadline deadline, struct error *err)
{
    json_auto_t *instance = NULL;
    int r = firecracker_call(fc, (struct firecracker_request){ "GET", "/" }, &instance, deadline, err);
    if (r < 0)
        return r;
    const char *state = json_string_value(json_object_get(instance, "state"));
    *out = state && (strcmp(state, "Running") == 0 || strcmp(state, "Paused") == 0);
    return 0;
}

static struct firecracker *handle_new(const struct driver *driver, const struct slot *slot)
{
    struct firecracker *fc = malloc(sizeof *fc);
    if (fc)
        *fc = (struct firecracker){ .vm = { .driver = driver, .process.pidfd = -1 }, .slot = slot };
    return fc;
}

static void destroy_vm(struct vm *vm)
{
    process_kill(&vm->process);
    free(vm);
}

static void destroy_vmp(struct firecracker **fc)
{
    if (*fc)
        destroy_vm(&(*fc)->vm);
}

static int stage(const struct slot *slot, const char *source, const char *name, enum jail_access access,
                 struct error *err)
{
    char in_slot[PATH_MAX];
    text_format(in_slot, sizeof in_slot, FIRECRACKER_ROOT "%s", name);
    return jail_stage(slot, source, in_slot, access, err);
}

/* Each thread filters itself. The API's has done so once it answers, before there is any guest. */
static int check_filter(struct firecracker *fc, struct deadline deadline, struct error *err)
{
    struct firecracker_driver *driver = (struct firecracker_driver *)fc->vm.driver;
    bool has_guest;
    int r = ask_has_guest(fc, &has_guest, deadline, err);
    if (r == -ESRCH && firecracker_is_dynamic(driver->jailer.vmm_path))
        return error_wrap(err, r, "%s is dynamically linked, and a jail has no libraries", driver->jailer.vmm_path);
    if (r < 0 || jailer_vmm_is_filtered(&fc->vm.process))
        return r;
    if (!driver->allows_unfiltered)
        return error_set(err, -EPERM,
                         "%s runs with no seccomp filter, as glibc and debug builds do: install the official release, "
                         "or set worker.allow_unfiltered_vmm",
                         driver->jailer.vmm_path);
    driver->ran_unfiltered = true;
    return 0;
}

/* Starts a VMM that has the drives in its jail, and no guest. */
static int start_vmm(struct firecracker *fc, const struct vm_spec *spec, struct deadline deadline, struct error *err)
{
    const struct firecracker_driver *driver = (const struct firecracker_driver *)fc->vm.driver;
    int r = 0;
    for (size_t i = 0; r == 0 && i < spec->drive_count; i++)
        r = stage(fc->slot, spec->drives[i].path, drive_name(i).id,
                  spec->drives[i].is_read_only ? JAIL_READ : JAIL_WRITE, err);
    if (r == 0)
        r = jailer_start(&driver->jailer, fc->slot, deadline, &fc->vm.process, err);
    return r < 0 ? r : check_filter(fc, deadline, err);
}

/* None is the root device: Firecracker would move that one to the front. Only Writeback passes a flush on. */
static int add_drives(const struct firecracker *fc, const struct vm_spec *spec, struct deadline deadline,
                      struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < spec->drive_count; i++) {
        struct drive_name name = drive_name(i);
        r = put(fc, name.api_path,
                json_pack("{s:s, s:s, s:b, s:b, s:s, s:o}", "drive_id", name.id, "path_on_host", name.id,
                          "is_root_device", false, "is_read_only", spec->drives[i].is_read_only, "cache_type",
                          "Writeback", "rate_limiter", rate_limiter(spec->disk_rate)),
                deadline, err);
    }
    return r;
}

static int configure(const struct firecracker *fc, const struct vm_spec *spec, struct deadline deadline,
                     struct error *err)
{
    const char *cpu_template = spec->cpu_baseline && spec->cpu_baseline[0] ? spec->cpu_baseline : NULL;
    int r = put(fc, "/machine-config",
                json_pack("{s:I, s:I, s:b, s:s*}", "vcpu_count", (json_int_t)spec->vcpus, "mem_size_mib",
                          (json_int_t)spec->memory_mib, "track_dirty_pages", true, "cpu_template", cpu_template),
                deadline, err);
    if (r == 0)
        r = put(fc, "/boot-source",
                json_pack("{s:s, s:s, s:s+}", "kernel_image_path", KERNEL_FILE, "initrd_path", INITRAMFS_FILE,
                          "boot_args", KERNEL_ARGUMENTS " ", spec->kernel_arguments),
                deadline, err);
    if (r == 0)
        r = add_drives(fc, spec, deadline, err);
    if (r == 0 && !spec->has_no_network)
        r = put(fc, INTERFACE_PATH,
                json_pack("{s:s, s:s, s:s, s:o, s:o}", "iface_id", INTERFACE_ID, "host_dev_name", TAP_NAME, "guest_mac",
                          GUEST_MAC, "rx_rate_limiter", rate_limiter(spec->network_rate), "tx_rate_limiter",
                          rate_limiter(spec->network_rate)),
                deadline, err);
    if (r == 0)
        r = put(fc, "/vsock", json_pack("{s:i, s:s}", "guest_cid", GUEST_CID, "uds_path", FIRECRACKER_VSOCK_SOCKET),
                deadline, err);
    return r < 0 ? r : put(fc, "/entropy", json_object(), deadline, err);
}

static int boot_vm(const struct driver *driver, const struct vm_spec *spec, struct deadline deadline, struct vm **out,
                   struct error *err)
{
    CLEANUP(destroy_vmp) struct firecracker *fc = handle_new(driver, spec->slot);
    if (!fc)
        return error_no_memory(err);

    int r = stage(fc->slot, spec->kernel, KERNEL_FILE, JAIL_READ, err);
    if (r == 0)
        r = stage(fc->slot, spec->initramfs, INITRAMFS_FILE, JAIL_READ, err);
    if (r == 0)
        r = start_vmm(fc, spec, deadline, err);
    if (r == 0)
        r = configure(fc, spec, deadline, err);
    if (r == 0)
        r = put(fc, "/actions", json_pack("{s:s}", "action_type", "InstanceStart"), deadline, err);
    if (r < 0)
        return r;
    *out = &TAKE(fc)->vm;
    return 0;
}

static int set_state(struct vm *vm, const char *state, struct deadline deadline, struct error *err)
{
    return patch((struct firecracker *)vm, "/vm", json_pack("{s:s}", "state", state), deadline, err);
}

static int pause_vm(struct vm *vm, struct deadline deadline, struct error *err)
{
    return set_state(vm, "Paused", deadline, err);
}

static int resume_vm(struct vm *vm, struct deadline deadline, struct error *err)
{
    return set_state(vm, "Resumed", deadline, err);
}

/* A snapshot holds the limits of its own day. */
static int update_limits(const struct firecracker *fc, const struct vm_spec *spec, struct deadline deadline,
                         struct error *err)
{
    int r = patch(fc, INTERFACE_PATH,
                  json_pack("{s:s, s:o, s:o}", "iface_id", INTERFACE_ID, "rx_rate_limiter",
                            rate_limiter(spec->network_rate), "tx_rate_limiter", rate_limiter(spec->network_rate)),
                  deadline, err);
    for (size_t i = 0; r == 0 && i < spec->drive_count; i++) {
        struct drive_name name = drive_name(i);
        r = patch(fc, name.api_path,
                  json_pack("{s:s, s:o}", "drive_id", name.id, "rate_limiter", rate_limiter(spec->disk_rate)), deadline,
                  err);
    }
    return r;
}

struct image_file {
    char on_host[PATH_MAX];
    char in_slot[64];
};

static struct image_file image_file(const char *image_dir, const char *jail_dir, size_t index)
{
    struct image_file file;
    text_format(file.on_host, sizeof file.on_host, "%s/%s", image_dir, image_files[index]);
    text_format(file.in_slot, sizeof file.in_slot, FIRECRACKER_ROOT "%s%s", jail_dir, image_files[index]);
    return file;
}

static int restore_vm(const struct driver *driver, const struct vm_spec *spec, const char *image_dir,
                      struct deadline deadline, struct vm **out, struct error *err)
{
    CLEANUP(destroy_vmp) struct firecracker *fc = handle_new(driver, spec->slot);
    if (!fc)
        return error_no_memory(err);

    int r = 0;
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(image_files); i++) {
        struct image_file file = image_file(image_dir, LOADED_DIR, i);
        r = jail_stage(fc->slot, file.on_host, file.in_slot, JAIL_READ, err);
    }
    if (r == 0)
        r = start_vmm(fc, spec, deadline, err);
    if (r == 0)
        r = put(fc, "/snapshot/load",
                json_pack("{s:s, s:{s:s, s:s}, s:b}", "snapshot_path", LOADED_DIR IMAGE_STATE_FILE, "mem_backend",
                          "backend_type", "File", "backend_path", LOADED_DIR IMAGE_MEMORY_FILE, "track_dirty_pages",
                          true),
                deadline, err);
    if (r == 0)
        r = update_limits(fc, spec, deadline, err);
    if (r < 0)
        return r;
    *out = &TAKE(fc)->vm;
    return 0;
}

static bool has_begun_a_save(const struct slot *slot)
{
    char link[PATH_MAX];
    text_format(link, sizeof link, "%s/" LOG_BASIS_LINK, slot->dir);
    return lstat(link, &(struct stat){ 0 }) == 0;
}

static int adopt_vm(const struct driver *driver, const struct vm_spec *spec, struct deadline deadline, struct vm **out,
                    struct error *err)
{
    CLEANUP(closep) int jail = jail_open(spec->slot, FIRECRACKER_ROOT ".", O_DIRECTORY);
    if (jail < 0)
        return error_set(err, -ESRCH, "slot %u holds no Firecracker", spec->slot->index);
    CLEANUP(destroy_vmp) struct firecracker *fc = handle_new(driver, spec->slot);
    if (!fc)
        return error_no_memory(err);

    bool has_guest = false;
    int r = process_find(fc->slot, &fc->vm.process, err);
    if (r == 0)
        r = ask_has_guest(fc, &has_guest, deadline, err);
    /* It answers nothing while it finishes a save that the last worker began, and that may take minutes. */
    if (r == -ETIMEDOUT && has_begun_a_save(fc->slot))
        has_guest = true;
    else if (r < 0)
        return r;
    if (!has_guest)
        return error_set(err, -ESRCH, "the Firecracker in slot %u has no guest", fc->slot->index);
    *out = &TAKE(fc)->vm;
    return 0;
}

/* The VMM gets the two files and not their directory, where it could leave links for the worker to follow. */
static int lend_image(const struct slot *slot, const char *image_dir, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(image_files); i++) {
        struct image_file file = image_file(image_dir, SAVED_DIR, i);
        /* An earlier worker may have ended in the middle of a save. */
        jail_unstage(slot, file.in_slot);
        if (mknod(file.on_host, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
            return error_errno(err, -errno, "cannot make %s", file.on_host);
        r = jail_stage(slot, file.on_host, file.in_slot, JAIL_WRITE, err);
    }
    return r;
}

/* The slot's user will one day be another sandbox's, and any slot must be able to load the image. */
static int reclaim_image(const struct slot *slot, const char *image_dir)
{
    int r = 0;
    for (size_t i = 0; i < ARRAY_SIZE(image_files); i++) {
        struct image_file file = image_file(image_dir, SAVED_DIR, i);
        jail_unstage(slot, file.in_slot);
        if (chown(file.on_host, 0, 0) < 0 || chmod(file.on_host, 0644) < 0)
            r = -errno;
    }
    return r;
}

static int set_log_basis(const char *link, const char *image_dir, struct error *err)
{
    char next[PATH_MAX];
    text_format(next, sizeof next, "%s.next", link);
    (void)unlink(next);
    return symlink(image_dir, next) < 0 || rename(next, link) < 0 ? error_errno(err, -errno, "cannot make %s", link)
                                                                  : 0;
}

/* The first diff holds the pages written since the boot or the load, so a booted VM's is whole too, and sparse. */
static const char *choose_snapshot_type(const char *link, const char *basis_dir)
{
    char logged[PATH_MAX] = "";
    if (readlink(link, logged, sizeof logged - 1) < 0)
        return errno == ENOENT ? "Diff" : "Full";
    return basis_dir && strcmp(logged, basis_dir) == 0 ? "Diff" : "Full";
}

static int save_vm(struct vm *vm, const char *image_dir, const char *basis_dir, struct deadline deadline,
                   struct error *err)
{
    const struct firecracker *fc = (struct firecracker *)vm;
    char link[PATH_MAX];
    text_format(link, sizeof link, "%s/" LOG_BASIS_LINK, fc->slot->dir);
    const char *type = choose_snapshot_type(link, basis_dir);

    int r = lend_image(fc->slot, image_dir, err);
    if (r == 0)
        r = set_log_basis(link, NO_BASIS, err);
    if (r == 0)
        r = put(fc, "/snapshot/create",
                json_pack("{s:s, s:s, s:s}", "snapshot_type", type, "snapshot_path", SAVED_DIR IMAGE_STATE_FILE,
                          "mem_file_path", SAVED_DIR IMAGE_MEMORY_FILE),
                deadline, err);

    int reclaimed = reclaim_image(fc->slot, image_dir);
    if (r == 0 && reclaimed < 0)
        return error_errno(err, reclaimed, "cannot take %s back from the VMM", image_dir);
    return r < 0 ? r : set_log_basis(link, image_dir, err);
}

static int open_channel(struct vm *vm, struct deadline deadline, int *fd, struct error *err)
{
    return firecracker_dial((struct firecracker *)vm, GUEST_VSOCK_PORT, deadline, fd, err);
}

int firecracker_driver_new(const struct firecracker_options *options, struct driver **out, struct error *err)
{
    CLEANUP(freep) struct firecracker_driver *driver = malloc(sizeof *driver);
    if (!driver)
        return error_no_memory(err);
    *driver = (struct firecracker_driver){
        .driver = {
            .name = "firecracker",
            .accel = "kvm",
            .boot = boot_vm,
            .restore = restore_vm,
            .adopt = adopt_vm,
            .pause = pause_vm,
            .resume = resume_vm,
            .save = save_vm,
            .open_channel = open_channel,
            .destroy = destroy_vm,
        },
        .allows_unfiltered = options->allows_unfiltered,
    };
    int r = jailer_find(options, &driver->jailer, err);
    if (r < 0)
        return r;
    text_copy(driver->driver.version, sizeof driver->driver.version, driver->jailer.version);
    *out = &TAKE(driver)->driver;
    return 0;
}

bool firecracker_ran_unfiltered(const struct driver *driver)
{
    return driver->boot == boot_vm && ((const struct firecracker_driver *)driver)->ran_unfiltered;
}
