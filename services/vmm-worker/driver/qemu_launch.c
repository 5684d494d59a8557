#include "services/vmm-worker/driver/qemu_launch.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/vmm-worker/driver/qemu_command.h"
#include "services/vmm-worker/host/console.h"
#include "services/vmm-worker/host/jail.h"
#include "services/vmm-worker/host/netns.h"

#include <fcntl.h>
#include <libgen.h>
#include <seccomp.h>
#include <string.h>
#include <sys/mman.h>

#define JAIL_ROOT "root"
#define STAGED_MAX 24

/* All that QEMU sees of the host, beside itself: libraries and firmware. Those that are absent are left out. */
static const char *const system_paths[] = { "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache" };
static const char *const prefix_paths[] = { "/lib", "/share/qemu", "/share/seabios" };

/* QEMU gets its own copy of these mounts, so the host's go as soon as it has started. */
struct staging {
    const struct slot *slot;
    char *names[STAGED_MAX];
    size_t count;
};

static void staging_clear(struct staging *staging)
{
    while (staging->count > 0) {
        CLEANUP(freep) char *name = staging->names[--staging->count];
        jail_unstage(staging->slot, name);
    }
}

static int stage(struct staging *staging, const char *source, const char *inside, enum jail_access access,
                 struct error *err)
{
    CLEANUP(freep) char *name = NULL;
    if (asprintf(&name, JAIL_ROOT "%s", inside) < 0)
        return error_no_memory(err);
    for (size_t i = 0; i < staging->count; i++)
        if (strcmp(staging->names[i], name) == 0)
            return 0;

    int r = jail_stage(staging->slot, source, name, access, err);
    if (r == 0)
        staging->names[staging->count++] = TAKE(name);
    return r;
}

static int stage_if_present(struct staging *staging, const char *prefix, const char *suffix, struct error *err)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s%s", prefix, suffix);
    return access(path, F_OK) < 0 ? 0 : stage(staging, path, path, JAIL_READ, err);
}

static int stage_program(struct staging *staging, const struct qemu_driver *qemu, struct error *err)
{
    char copy[PATH_MAX];
    text_copy(copy, sizeof copy, qemu->program);
    const char *prefix = dirname(dirname(copy));

    int r = stage(staging, qemu->program, qemu->program, JAIL_READ, err);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(system_paths); i++)
        r = stage_if_present(staging, "", system_paths[i], err);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(prefix_paths); i++)
        r = stage_if_present(staging, prefix, prefix_paths[i], err);

    if (r == 0 && qemu->uses_kvm)
        r = jail_add_device(staging->slot, "/dev/kvm", JAIL_ROOT "/dev/kvm", err);
    if (r == 0)
        r = jail_add_device(staging->slot, "/dev/urandom", JAIL_ROOT "/dev/urandom", err);
    return r;
}

static int stage_outputs(struct staging *staging, struct error *err)
{
    char path[PATH_MAX];
    console_path(staging->slot, path);
    int r = stage(staging, path, QEMU_JAIL_CONSOLE, JAIL_WRITE, err);
    if (r < 0)
        return r;

    text_format(path, sizeof path, "%s/" QEMU_SAVED_STATE, staging->slot->dir);
    CLEANUP(closep) int state = jail_open(staging->slot, QEMU_SAVED_STATE, O_WRONLY | O_CREAT);
    if (state < 0)
        return error_errno(err, state, "cannot make %s", path);
    return stage(staging, path, QEMU_JAIL_SAVED_STATE, JAIL_WRITE, err);
}

struct image_files {
    char memory[PATH_MAX];
    char state[PATH_MAX];
};

static int stage_guest(struct staging *staging, const struct vm_spec *spec, const struct image_files *image,
                       struct error *err)
{
    int r = image ? stage(staging, image->memory, QEMU_JAIL_MEMORY, JAIL_READ, err)
                  : stage(staging, spec->kernel, QEMU_JAIL_KERNEL, JAIL_READ, err);
    if (r == 0)
        r = image ? stage(staging, image->state, QEMU_JAIL_STATE, JAIL_READ, err)
                  : stage(staging, spec->initramfs, QEMU_JAIL_INITRAMFS, JAIL_READ, err);

    for (size_t i = 0; r == 0 && i < spec->drive_count; i++) {
        char inside[32];
        text_format(inside, sizeof inside, QEMU_JAIL_DRIVE_FORMAT, i);
        r = stage(staging, spec->drives[i].path, inside, spec->drives[i].is_read_only ? JAIL_READ : JAIL_WRITE, err);
    }
    return r;
}

static void seccomp_releasep(scmp_filter_ctx *context)
{
    seccomp_release(*context);
}

/* An older QEMU opens the memory file for writing though it maps it privately, and every VM of a template shares that
 * file. No other open of QEMU's has O_RDWR as its only flag, so the filter makes that call return 0: standard input,
 * which is the file opened read-only. The mount is read-only either way.
 *
 * QEMU also punches a hole in that file before it drops a page that the guest has freed, and gives up if it cannot. So
 * that call succeeds and does nothing. */
int qemu_compile_filter(struct qemu_driver *qemu, struct error *err)
{
    CLEANUP(seccomp_releasep) scmp_filter_ctx context = seccomp_init(SCMP_ACT_ALLOW);
    CLEANUP(closep) int file = memfd_create("filter", MFD_CLOEXEC);
    if (!context || file < 0)
        return error_no_memory(err);

    int r =
        seccomp_rule_add(context, SCMP_ACT_ERRNO(STDIN_FILENO), SCMP_SYS(openat), 1, SCMP_A2_32(SCMP_CMP_EQ, O_RDWR));
    if (r == 0)
        r = seccomp_rule_add(context, SCMP_ACT_ERRNO(0), SCMP_SYS(fallocate), 1, SCMP_A0_32(SCMP_CMP_EQ, STDIN_FILENO));
    if (r == 0)
        r = seccomp_export_bpf(context, file);
    ssize_t size = r < 0 ? r : pread(file, qemu->filter, sizeof qemu->filter, 0);
    if (size <= 0 || (size_t)size == sizeof qemu->filter)
        return error_errno(err, r, "cannot compile a seccomp filter");
    qemu->filter_length = (unsigned short)((size_t)size / sizeof qemu->filter[0]);
    return 0;
}

static void process_spec_clear(struct process_spec *process)
{
    while (process->fd_count > 0)
        closep(&process->fds[--process->fd_count]);
}

static int hand_over(struct process_spec *process, int fd, const char *what, struct error *err)
{
    if (fd < 0)
        return error_errno(err, fd, "cannot open %s", what);
    process->fds[process->fd_count++] = fd;
    return 0;
}

/* In the order of their numbers. */
static int open_descriptors(struct process_spec *process, const struct slot *slot, struct error *err)
{
    int r = hand_over(process, jail_listen(slot, QEMU_MONITOR_SOCKET), "the monitor's socket", err);
    if (r == 0)
        r = hand_over(process, jail_listen(slot, QEMU_CHANNEL_SOCKET), "the channel's socket", err);
    if (r == 0)
        r = hand_over(process, netns_open_tap(slot->netns), "the tap", err);
    return r;
}

static int open_image(struct process_spec *process, const struct image_files *image, const struct sock_fprog *filter,
                      struct error *err)
{
    int state = open(image->state, O_RDONLY | O_CLOEXEC);
    process->input = image->memory;
    process->filter = filter;
    return hand_over(process, state < 0 ? -errno : state, image->state, err);
}

int qemu_launch(const struct qemu_driver *qemu, const struct vm_spec *spec, const char *image_dir,
                struct deadline deadline, struct process *out, struct error *err)
{
    char root[PATH_MAX];
    struct image_files image;
    struct qemu_command command;
    text_format(root, sizeof root, "%s/" JAIL_ROOT, spec->slot->dir);
    qemu_command_init(&command, qemu, spec, image_dir);
    if (image_dir) {
        text_format(image.memory, sizeof image.memory, "%s/" IMAGE_MEMORY_FILE, image_dir);
        text_format(image.state, sizeof image.state, "%s/" IMAGE_STATE_FILE, image_dir);
    }

    struct sock_fprog filter = { qemu->filter_length, (struct sock_filter *)qemu->filter };
    CLEANUP(process_spec_clear) struct process_spec process = { .argv = command.argv, .root = root };
    CLEANUP(staging_clear) struct staging staging = { .slot = spec->slot };
    int r = stage_program(&staging, qemu, err);
    if (r == 0)
        r = stage_outputs(&staging, err);
    if (r == 0)
        r = stage_guest(&staging, spec, image_dir ? &image : NULL, err);
    if (r == 0)
        r = open_descriptors(&process, spec->slot, err);
    if (r == 0 && image_dir && !qemu->opens_image)
        r = open_image(&process, &image, &filter, err);
    return r < 0 ? r : process_start(spec->slot, &process, deadline, out, err);
}
