#include "services/vmm-worker/driver/firecracker_jailer.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "services/vmm-worker/driver/firecracker_client.h"
#include "services/vmm-worker/host/jail.h"
#include "services/vmm-worker/host/program.h"

#include <glob.h>
#include <string.h>

#define VERSION_TIMEOUT_MS 30000
#define STATUS_MAX_BYTES 65536

/* The jailer names the jail after the program. Under a fixed name, a worker finds the jails of an earlier release. */
#define STAGED_VMM "bin/firecracker"

static int find_release(const char *program, char path[PATH_MAX], char version[FIRECRACKER_VERSION_SIZE],
                        struct error *err)
{
    char found[PATH_MAX];
    if (fs_find_program(program, found, sizeof found) < 0 || !realpath(found, path))
        return error_set(err, -ENOENT, "%s is not installed", program);

    char printed[128];
    int r = program_ask(path, "--version", printed, sizeof printed, deadline_in(VERSION_TIMEOUT_MS), err);
    if (r < 0)
        return r;
    r = firecracker_version_parse(printed, version, err);
    return r < 0 ? error_wrap(err, r, "%s", path) : 0;
}

int jailer_find(const struct firecracker_options *options, struct jailer *out, struct error *err)
{
    struct jailer jailer;
    char own_version[FIRECRACKER_VERSION_SIZE];
    int r = find_release(options->program, jailer.vmm_path, jailer.version, err);
    if (r == 0)
        r = find_release(options->jailer, jailer.path, own_version, err);
    if (r < 0)
        return r;
    if (strcmp(own_version, jailer.version) != 0)
        return error_set(err, -ENOTSUP, "%s is version %s, but %s is %s", jailer.vmm_path, jailer.version, jailer.path,
                         own_version);
    *out = jailer;
    return 0;
}

int jailer_start(const struct jailer *jailer, const struct slot *slot, struct deadline deadline, struct process *out,
                 struct error *err)
{
    int r = jail_stage(slot, jailer->vmm_path, STAGED_VMM, JAIL_READ, err);
    if (r < 0)
        return r;

    char vmm[PATH_MAX], user[16];
    text_format(vmm, sizeof vmm, "%s/" STAGED_VMM, slot->dir);
    text_format(user, sizeof user, "%u", slot->uid);

    /* process_start() gives it the cgroup and the namespaces. Left to the jailer, a new PID namespace would mean a
     * fork, and the VMM could then be found only through a file that it can write. */
    /* clang-format off */
    const char *const argv[] = {
        jailer->path, "--id", FIRECRACKER_JAIL_ID, "--exec-file", vmm, "--chroot-base-dir", slot->dir,
        "--uid", user, "--gid", user,
        "--", "--api-sock", FIRECRACKER_API_SOCKET, "--level", "Error", NULL,
    };
    /* clang-format on */
    return process_start(slot, &(struct process_spec){ .argv = argv }, deadline, out, err);
}

static long count_filters(const char *status_path)
{
    static const char label[] = "\nSeccomp_filters:";
    CLEANUP(freep) char *status = NULL;
    const char *line = fs_read(status_path, STATUS_MAX_BYTES, &status, NULL) == 0 ? strstr(status, label) : NULL;
    return line ? strtol(text_after(line, label), NULL, 10) : 0;
}

bool jailer_vmm_is_filtered(const struct process *process)
{
    char pattern[64];
    text_format(pattern, sizeof pattern, "/proc/%d/task/*/status", process->pid);
    CLEANUP(globfree) glob_t threads = { 0 };
    if (glob(pattern, GLOB_NOSORT, NULL, &threads) != 0)
        return false;

    long inherited = count_filters("/proc/thread-self/status");
    for (size_t i = 0; i < threads.gl_pathc; i++)
        if (count_filters(threads.gl_pathv[i]) > inherited)
            return true;
    return false;
}
