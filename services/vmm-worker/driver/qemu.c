#include "services/vmm-worker/driver/qemu.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "services/vmm-worker/driver/qemu_launch.h"
#include "services/vmm-worker/driver/qemu_memory.h"
#include "services/vmm-worker/driver/qmp.h"
#include "services/vmm-worker/host/jail.h"
#include "services/vmm-worker/host/program.h"
#include "services/vmm-worker/storage/file.h"

#include <fcntl.h>
#include <string.h>

#define VERSION_WAIT_MS 60000
#define STATE_MAX_BYTES ((size_t)16 << 20)

/* Above the firmware's overlays, and mapped in the smallest guest. */
#define PROBE_ADDRESS 0x100000

struct qemu_vm {
    struct vm vm;
    const struct slot *slot;
    unsigned memory_mib;
};

static struct qemu_vm *qemu_vm_of(struct vm *vm)
{
    return (struct qemu_vm *)vm;
}

/* A connection for each operation: QEMU would queue events without bound for one that nobody reads. */
static int monitor_open(struct qmp *qmp, const struct slot *slot, struct deadline deadline, struct error *err)
{
    int fd = jail_connect(slot, QEMU_MONITOR_SOCKET);
    if (fd < 0)
        return error_errno(err, fd, "cannot reach QEMU's monitor");
    return qmp_init(qmp, fd, deadline, err);
}

static int monitor_run(const struct slot *slot, const char *command, struct deadline deadline, struct error *err)
{
    CLEANUP(qmp_clear) struct qmp qmp = { .fd = -1 };
    int r = monitor_open(&qmp, slot, deadline, err);
    return r < 0 ? r : qmp_call(&qmp, command, NULL, NULL, err);
}

/* Takes the process. */
static int vm_new(const struct driver *driver, const struct vm_spec *spec, struct process *process, struct vm **out,
                  struct error *err)
{
    struct qemu_vm *vm = malloc(sizeof *vm);
    if (!vm)
        return error_no_memory(err);
    *vm = (struct qemu_vm){ { driver, { process->pid, take_fd(&process->pidfd) } }, spec->slot, spec->memory_mib };
    *out = &vm->vm;
    return 0;
}

static int qemu_boot(const struct driver *driver, const struct vm_spec *spec, struct deadline deadline, struct vm **out,
                     struct error *err)
{
    CLEANUP(process_kill) struct process process = { .pidfd = -1 };
    int r = qemu_launch((const struct qemu_driver *)driver, spec, NULL, deadline, &process, err);
    if (r == 0)
        r = monitor_run(spec->slot, "query-status", deadline, err);
    return r < 0 ? r : vm_new(driver, spec, &process, out, err);
}

static int load_state(const struct qemu_driver *qemu, const struct slot *slot, struct deadline deadline,
                      struct error *err)
{
    CLEANUP(qmp_clear) struct qmp qmp = { .fd = -1 };
    int r = monitor_open(&qmp, slot, deadline, err);
    if (r == 0)
        r = qmp_call(&qmp, "migrate-set-capabilities",
                     json_pack("{s:[{s:s, s:b}]}", "capabilities", "capability", "events", "state", true), NULL, err);
    if (r < 0)
        return r;

    json_t *source = qemu->opens_image ? json_string("file:" QEMU_JAIL_STATE) : json_sprintf("fd:%d", QEMU_STATE_FD);
    r = qmp_call(&qmp, "migrate-incoming", json_pack("{s:o}", "uri", source), NULL, err);
    return r < 0 ? r : qmp_await_migration(&qmp, err);
}

static int qemu_restore(const struct driver *driver, const struct vm_spec *spec, const char *image_dir,
                        struct deadline deadline, struct vm **out, struct error *err)
{
    CLEANUP(process_kill) struct process process = { .pidfd = -1 };
    int r = qemu_launch((const struct qemu_driver *)driver, spec, image_dir, deadline, &process, err);
    if (r == 0)
        r = load_state((const struct qemu_driver *)driver, spec->slot, deadline, err);
    return r < 0 ? r : vm_new(driver, spec, &process, out, err);
}

/* It asks QEMU nothing, so that one that hangs cannot hold up a worker's start. */
static int qemu_adopt(const struct driver *driver, const struct vm_spec *spec, struct deadline deadline,
                      struct vm **out, struct error *err)
{
    (void)deadline;
    CLEANUP(process_kill) struct process process = { .pidfd = -1 };
    int r = process_find(spec->slot, &process, err);
    return r < 0 ? r : vm_new(driver, spec, &process, out, err);
}

static int qemu_pause(struct vm *vm, struct deadline deadline, struct error *err)
{
    return monitor_run(qemu_vm_of(vm)->slot, "stop", deadline, err);
}

static int qemu_resume(struct vm *vm, struct deadline deadline, struct error *err)
{
    return monitor_run(qemu_vm_of(vm)->slot, "cont", deadline, err);
}

/* A false answer could only make us save other pages of the same QEMU. */
static int find_memory(struct qmp *qmp, uint64_t *address, struct error *err)
{
    json_auto_t *answer = NULL;
    int r = qmp_call(qmp, "human-monitor-command",
                     json_pack("{s:o}", "command-line", json_sprintf("gpa2hva %#x", PROBE_ADDRESS)), &answer, err);
    if (r < 0)
        return r;

    const char *number = json_is_string(answer) ? strstr(json_string_value(answer), " is 0x") : NULL;
    if (!number)
        return error_set(err, -EBADMSG, "QEMU did not say where the guest's memory is");
    *address = strtoull(number + strlen(" is "), NULL, 16) - PROBE_ADDRESS;
    return 0;
}

/* QEMU writes to the slot's own file, so that it never gets a way into the storage pool. */
static int save_devices(struct qmp *qmp, const struct slot *slot, const char *image_dir, struct error *err)
{
    int r = qmp_call(qmp, "xen-save-devices-state",
                     json_pack("{s:s, s:b}", "filename", QEMU_JAIL_SAVED_STATE, "live", false), NULL, err);
    if (r < 0)
        return r;

    char path[PATH_MAX];
    CLEANUP(freep) char *state = NULL;
    size_t size = 0;
    text_format(path, sizeof path, "%s/" QEMU_SAVED_STATE, slot->dir);
    r = fs_read(path, STATE_MAX_BYTES, &state, &size);
    if (r == 0) {
        text_format(path, sizeof path, "%s/" IMAGE_STATE_FILE, image_dir);
        r = file_write(path, state, size);
    }
    return r < 0 ? error_errno(err, r, "cannot save the devices' state") : 0;
}

/* The pause has flushed the drives. Any basis serves, since pages are compared with it. */
static int qemu_save(struct vm *vm, const char *image_dir, const char *basis_dir, struct deadline deadline,
                     struct error *err)
{
    const struct qemu_vm *self = qemu_vm_of(vm);
    struct guest_memory memory = { .pid = vm->process.pid, .size_bytes = (uint64_t)self->memory_mib << 20 };
    char path[PATH_MAX];
    char basis[PATH_MAX];
    text_format(path, sizeof path, "%s/" IMAGE_MEMORY_FILE, image_dir);
    text_format(basis, sizeof basis, "%s/" IMAGE_MEMORY_FILE, basis_dir ? basis_dir : image_dir);

    CLEANUP(qmp_clear) struct qmp qmp = { .fd = -1 };
    int r = monitor_open(&qmp, self->slot, deadline, err);
    if (r == 0)
        r = save_devices(&qmp, self->slot, image_dir, err);
    if (r == 0)
        r = find_memory(&qmp, &memory.address, err);
    if (r == 0)
        r = guest_memory_save(memory, path, basis, deadline, err);

    /* A process that is dying has no pages, which would look like no changes. */
    return r < 0 ? r : qmp_call(&qmp, "query-status", NULL, NULL, err);
}

static int qemu_open_channel(struct vm *vm, struct deadline deadline, int *fd, struct error *err)
{
    (void)deadline;
    int connection = jail_connect(qemu_vm_of(vm)->slot, QEMU_CHANNEL_SOCKET);
    if (connection < 0)
        return error_errno(err, connection, "cannot reach the guest's serial port");
    *fd = connection;
    return 0;
}

static void qemu_destroy(struct vm *vm)
{
    process_kill(&vm->process);
    free(vm);
}

static int read_version(struct qemu_driver *qemu, struct error *err)
{
    char answer[256];
    int r = program_ask(qemu->program, "-version", answer, sizeof answer, deadline_in(VERSION_WAIT_MS), err);
    if (r < 0)
        return r;
    const char *version = text_after(answer, "QEMU emulator version ");
    if (!version)
        return error_set(err, -EINVAL, "%s is not QEMU: it does not print its version as QEMU does", qemu->program);

    text_format(qemu->driver.version, sizeof qemu->driver.version, "%.*s", (int)strspn(version, "0123456789."),
                version);
    qemu->opens_image = strverscmp(qemu->driver.version, "8.2") >= 0;
    return 0;
}

int qemu_driver_new(const char *program, bool uses_kvm, struct driver **out, struct error *err)
{
    CLEANUP(freep) struct qemu_driver *qemu = calloc(1, sizeof *qemu);
    if (!qemu)
        return error_no_memory(err);
    qemu->uses_kvm = uses_kvm;
    qemu->driver = (struct driver){
        .name = "qemu",
        .accel = uses_kvm ? "kvm" : "tcg",
        .boot = qemu_boot,
        .restore = qemu_restore,
        .adopt = qemu_adopt,
        .pause = qemu_pause,
        .resume = qemu_resume,
        .save = qemu_save,
        .open_channel = qemu_open_channel,
        .destroy = qemu_destroy,
    };

    char found[PATH_MAX];
    if (fs_find_program(program, found, sizeof found) < 0 || !realpath(found, qemu->program))
        return error_set(err, -ENOENT, "cannot find %s: install the package qemu-system-x86, or set worker.qemu",
                         program);
    int r = read_version(qemu, err);
    if (r == 0)
        r = qemu_compile_filter(qemu, err);
    if (r < 0)
        return r;
    *out = &TAKE(qemu)->driver;
    return 0;
}
