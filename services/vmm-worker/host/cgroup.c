#include "services/vmm-worker/host/cgroup.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <mntent.h>
#include <string.h>
#include <sys/stat.h>

/* Those after ROLE_MEMORY limit nothing. A VMM leaves the worker there too, or it would be killed with the worker's
 * unit or container. */
enum role {
    ROLE_PIDS,
    ROLE_CPU,
    ROLE_CPUACCT,
    ROLE_MEMORY,
    ROLE_SYSTEMD,
    ROLE_DEVICES,
    ROLE_FREEZER,
    ROLE_UNIFIED,
    ROLE_COUNT
};

static const char *const v1_options[] = {
    [ROLE_PIDS] = "pids",
    [ROLE_CPU] = "cpu",
    [ROLE_CPUACCT] = "cpuacct",
    [ROLE_MEMORY] = "memory",
    [ROLE_SYSTEMD] = "name=systemd",
    [ROLE_DEVICES] = "devices",
    [ROLE_FREEZER] = "freezer",
};

struct hierarchy {
    char mount[256];
    bool is_v2;
};

struct cgroups {
    char name[256];
    struct hierarchy hierarchies[CGROUP_HIERARCHIES_MAX];
    size_t count;
    const struct hierarchy *by_role[ROLE_COUNT];
};

/* One file of a controller, as each version spells it. */
struct knob {
    enum role role;
    const char *v1_file, *v2_file;
    const char *v1_key, *v2_key; /* In a file of "key value" lines. */
};

static const struct knob processes = { ROLE_PIDS, "cgroup.procs", "cgroup.procs" };
static const struct knob pids_limit = { ROLE_PIDS, "pids.max", "pids.max" };
static const struct knob pids_used = { ROLE_PIDS, "pids.current", "pids.current" };
static const struct knob cpu_limit = { ROLE_CPU, "cpu.cfs_quota_us", "cpu.max" };
static const struct knob cpu_weight = { ROLE_CPU, "cpu.shares", "cpu.weight" };
static const struct knob cpu_used = { ROLE_CPUACCT, "cpuacct.usage", "cpu.stat", .v2_key = "usage_usec " };
static const struct knob memory_limit = { ROLE_MEMORY, "memory.limit_in_bytes", "memory.max" };
static const struct knob memory_used = { ROLE_MEMORY, "memory.usage_in_bytes", "memory.current" };
static const struct knob oom_kills = { ROLE_MEMORY, "memory.oom_control", "memory.events", "oom_kill ", "oom_kill " };

static void note_mount(struct cgroups *cgroups, const struct mntent *mount)
{
    bool is_v2 = strcmp(mount->mnt_type, "cgroup2") == 0;
    if ((!is_v2 && strcmp(mount->mnt_type, "cgroup") != 0) || cgroups->count == CGROUP_HIERARCHIES_MAX)
        return;

    /* A mount is still listed when a later one hides it. */
    char probe[PATH_MAX];
    struct hierarchy *next = &cgroups->hierarchies[cgroups->count];
    text_format(probe, sizeof probe, "%s/cgroup.procs", mount->mnt_dir);
    if (access(probe, F_OK) < 0 || text_copy(next->mount, sizeof next->mount, mount->mnt_dir) < 0)
        return;
    next->is_v2 = is_v2;

    bool is_wanted = false;
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        bool has_role = role == ROLE_UNIFIED ? is_v2 : !is_v2 && hasmntopt(mount, v1_options[role]);
        if (has_role && !cgroups->by_role[role]) {
            cgroups->by_role[role] = next;
            is_wanted = true;
        }
    }
    cgroups->count += is_wanted;
}

int cgroups_open(const char *name, struct cgroups **out, struct error *err)
{
    CLEANUP(cgroups_freep) struct cgroups *cgroups = calloc(1, sizeof *cgroups);
    if (!cgroups)
        return error_no_memory(err);
    if (name[0] == '\0' || name[0] == '.' || strchr(name, '/') ||
        text_copy(cgroups->name, sizeof cgroups->name, name) < 0)
        return error_refuse(err, ERROR_INVALID, "worker.cgroup must be one directory name, not \"%s\"", name);

    CLEANUP(fclosep) FILE *mounts = fopen("/proc/self/mounts", "re");
    if (!mounts)
        return error_errno(err, -errno, "cannot read /proc/self/mounts");
    struct mntent mount;
    char line[4 * PATH_MAX];
    while (getmntent_r(mounts, &mount, line, sizeof line))
        note_mount(cgroups, &mount);

    for (enum role role = 0; role <= ROLE_MEMORY; role++) {
        if (!cgroups->by_role[role])
            cgroups->by_role[role] = cgroups->by_role[ROLE_UNIFIED];
        if (!cgroups->by_role[role])
            return error_set(err, -ENOENT, "no cgroup hierarchy with the %s controller is mounted", v1_options[role]);
    }
    *out = TAKE(cgroups);
    return 0;
}

void cgroups_freep(struct cgroups **cgroups)
{
    free(TAKE(*cgroups));
}

static char *parent_path(const struct cgroups *cgroups, const struct hierarchy *hierarchy, char out[PATH_MAX])
{
    text_format(out, PATH_MAX, "%s/%s", hierarchy->mount, cgroups->name);
    return out;
}

static char *file_path(struct cgroup cgroup, const struct hierarchy *hierarchy, const char *file, char out[PATH_MAX])
{
    text_format(out, PATH_MAX, "%s/%s/%u/%s", hierarchy->mount, cgroup.parent->name, cgroup.index, file);
    return out;
}

void cgroups_each(const struct cgroups *cgroups, void (*found)(void *context, const char *name), void *context)
{
    for (size_t i = 0; i < cgroups->count; i++) {
        char path[PATH_MAX];
        DIR *directory = opendir(parent_path(cgroups, &cgroups->hierarchies[i], path));
        if (!directory)
            continue;
        for (const struct dirent *entry; (entry = readdir(directory));)
            if (entry->d_type == DT_DIR)
                found(context, entry->d_name);
        closedir(directory);
    }
}

void cgroups_remove(const struct cgroups *cgroups)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < cgroups->count; i++)
        (void)rmdir(parent_path(cgroups, &cgroups->hierarchies[i], path));
}

static bool knob_is_v2(struct cgroup cgroup, const struct knob *knob)
{
    return cgroup.parent->by_role[knob->role]->is_v2;
}

static char *knob_path(struct cgroup cgroup, const struct knob *knob, char out[PATH_MAX])
{
    const char *file = knob_is_v2(cgroup, knob) ? knob->v2_file : knob->v1_file;
    return file_path(cgroup, cgroup.parent->by_role[knob->role], file, out);
}

static int knob_write(struct cgroup cgroup, const struct knob *knob, uint64_t value, struct error *err)
{
    char path[PATH_MAX];
    char text[24];
    text_format(text, sizeof text, "%" PRIu64, value);
    int r = fs_write_existing(knob_path(cgroup, knob, path), text);
    return r < 0 ? error_errno(err, r, "cannot write %s to %s", text, path) : 0;
}

static int knob_read(struct cgroup cgroup, const struct knob *knob, uint64_t *out, struct error *err)
{
    char path[PATH_MAX];
    CLEANUP(freep) char *text = NULL;
    int r = fs_read(knob_path(cgroup, knob, path), 65536, &text, NULL);
    if (r < 0)
        return error_errno(err, r, "cannot read %s", path);

    const char *key = knob_is_v2(cgroup, knob) ? knob->v2_key : knob->v1_key;
    const char *found = key ? strstr(text, key) : text;
    *out = found ? strtoull(found + (key ? strlen(key) : 0), NULL, 10) : 0;
    return 0;
}

/* Under v2 a controller reaches a cgroup only if each one above hands it down. */
static int hand_down_controllers(const struct cgroups *cgroups, const char *directory, struct error *err)
{
    static const enum role roles[] = { ROLE_PIDS, ROLE_CPU, ROLE_MEMORY };
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/cgroup.subtree_control", directory);

    for (size_t i = 0; i < ARRAY_SIZE(roles); i++) {
        char change[16];
        text_format(change, sizeof change, "+%s", v1_options[roles[i]]);
        int r = cgroups->by_role[roles[i]]->is_v2 ? fs_write_existing(path, change) : 0;
        if (r < 0)
            return error_errno(err, r, "cannot enable the %s controller in %s", change + 1, path);
    }
    return 0;
}

static int make_directory(struct cgroup cgroup, const struct hierarchy *hierarchy, struct error *err)
{
    char path[PATH_MAX];
    if (mkdir(parent_path(cgroup.parent, hierarchy, path), 0755) < 0 && errno != EEXIST)
        return error_errno(err, -errno, "cannot make the cgroup %s", path);

    if (hierarchy->is_v2) {
        int r = hand_down_controllers(cgroup.parent, hierarchy->mount, err);
        if (r == 0)
            r = hand_down_controllers(cgroup.parent, path, err);
        if (r < 0)
            return r;
    }
    if (mkdir(file_path(cgroup, hierarchy, "", path), 0755) < 0)
        return error_errno(err, -errno, "cannot make the cgroup %s", path);
    return 0;
}

int cgroup_create(struct cgroup cgroup, const struct cgroup_limits *limits, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < cgroup.parent->count; i++)
        r = make_directory(cgroup, &cgroup.parent->hierarchies[i], err);
    if (r == 0)
        r = knob_write(cgroup, &cpu_limit, limits->cpu_quota_us, err);
    if (r == 0)
        r = knob_write(cgroup, &memory_limit, limits->memory_bytes, err);
    if (r == 0)
        r = knob_write(cgroup, &pids_limit, limits->pids, err);
    return r;
}

/* With no share at all it would starve on a busy host, perhaps while it holds a lock in the kernel. */
int cgroup_set_background(struct cgroup cgroup, bool is_background, struct error *err)
{
    uint64_t usual = knob_is_v2(cgroup, &cpu_weight) ? 100 : 1024;
    return knob_write(cgroup, &cpu_weight, is_background ? usual / 10 : usual, err);
}

int cgroup_read_usage(struct cgroup cgroup, struct cgroup_usage *out, struct error *err)
{
    struct cgroup_usage usage = { 0 };
    int r = knob_read(cgroup, &cpu_used, &usage.cpu_us, err);
    if (r == 0)
        r = knob_read(cgroup, &memory_used, &usage.memory_bytes, err);
    if (r == 0)
        r = knob_read(cgroup, &pids_used, &usage.pids, err);
    if (r == 0)
        r = knob_read(cgroup, &oom_kills, &usage.oom_kills, err);
    if (r < 0)
        return r;

    if (!knob_is_v2(cgroup, &cpu_used))
        usage.cpu_us /= 1000;
    *out = usage;
    return 0;
}

pid_t cgroup_first_process(struct cgroup cgroup)
{
    struct error ignored = { 0 };
    uint64_t pid = 0;
    return knob_read(cgroup, &processes, &pid, &ignored) < 0 ? 0 : (pid_t)pid;
}

int cgroup_remove(struct cgroup cgroup)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < cgroup.parent->count; i++)
        if (rmdir(file_path(cgroup, &cgroup.parent->hierarchies[i], "", path)) < 0 && errno != ENOENT)
            return -errno;
    return 0;
}

int cgroup_entry_init(struct cgroup_entry *entry, struct cgroup cgroup, struct error *err)
{
    for (size_t i = 0; i < cgroup.parent->count; i++) {
        const struct hierarchy *hierarchy = &cgroup.parent->hierarchies[i];
        char path[PATH_MAX];
        int fd = hierarchy->is_v2 ? open(file_path(cgroup, hierarchy, "", path), O_DIRECTORY | O_CLOEXEC)
                                  : open(file_path(cgroup, hierarchy, "tasks", path), O_WRONLY | O_CLOEXEC);
        if (fd < 0)
            return error_errno(err, -errno, "cannot open %s", path);
        if (hierarchy->is_v2)
            entry->directory = fd;
        else
            entry->tasks[entry->task_count++] = fd;
    }
    return 0;
}

void cgroup_entry_clear(struct cgroup_entry *entry)
{
    closep(&entry->directory);
    while (entry->task_count > 0)
        closep(&entry->tasks[--entry->task_count]);
}
