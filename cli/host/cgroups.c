#include "cli/host/cgroups.h"

#include "cli/host/mounts.h"
#include "lib/cleanup.h"
#include "lib/deadline.h"
#include "lib/text.h"

#include <fts.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>

#define REMOVE_TIMEOUT_MS 30000
#define REMOVE_RETRY_MS 10

/* The mount point of the table's next hierarchy, or NULL. */
static const char *next_hierarchy(FILE *table)
{
    for (const struct mntent *entry; table && (entry = getmntent(table));)
        if (text_after(entry->mnt_type, "cgroup") && access(entry->mnt_dir, F_OK) == 0)
            return entry->mnt_dir;
    return NULL;
}

int cgroups_expose(const struct site *site, struct error *err)
{
    CLEANUP(fclosep) FILE *table = mounts_open();
    if (next_hierarchy(table))
        return 0;

    CLEANUP(fclosep) FILE *own = fopen("/proc/self/cgroup", "re");
    if (!own)
        return error_errno(err, -errno, "cannot list the cgroup hierarchies");

    /* A line is "NUMBER:CONTROLLERS:PATH", with no controllers for version 2. */
    CLEANUP(freep) char *line = NULL;
    size_t capacity = 0;
    int r = 0;
    while (r == 0 && getline(&line, &capacity, own) > 0) {
        char *rest = line;
        const char *number = strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (!controllers || text_after(controllers, "name="))
            continue;
        const char *type = controllers[0] ? "cgroup" : "cgroup2";
        r = mounts_add(type, site_run_path(site, "cgroup/%s", number).text, type, MS_NOSUID | MS_NODEV | MS_NOEXEC,
                       controllers, err);
    }
    return r;
}

/* Calls `visit` for each of the site's cgroups, children first, and counts those for which it returns true. */
static size_t count_cgroups(const struct site *site, bool (*visit)(const char *dir))
{
    size_t count = 0;
    CLEANUP(fclosep) FILE *table = mounts_open();
    for (const char *hierarchy; (hierarchy = next_hierarchy(table));) {
        struct path top;
        (void)text_format(top.text, sizeof top.text, "%s/%s", hierarchy, site->cgroup);
        FTS *tree = fts_open((char *[]){ top.text, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
        if (!tree)
            continue;
        for (const FTSENT *entry; (entry = fts_read(tree));)
            count += entry->fts_info == FTS_DP && visit(entry->fts_path);
        fts_close(tree);
    }
    return count;
}

/* Returns whether the cgroup had a process. Signal 0 only asks. */
static bool signal_members(const char *dir, int signal_number)
{
    struct path path;
    (void)text_format(path.text, sizeof path.text, "%s/cgroup.procs", dir);
    CLEANUP(fclosep) FILE *members = fopen(path.text, "re");
    bool found = false;
    char word[16];
    while (members && fscanf(members, "%15s", word) == 1) {
        uint64_t pid;
        /* A process outside our PID namespace is listed as 0, which kill() would take for our own group. */
        if (text_to_u64(word, INT_MAX, &pid) == 0 && pid > 0 && kill((pid_t)pid, signal_number) == 0)
            found = true;
    }
    return found;
}

static bool has_members(const char *dir)
{
    return signal_members(dir, 0);
}

static bool resists_removal(const char *dir)
{
    (void)signal_members(dir, SIGKILL);
    return rmdir(dir) < 0 && errno != ENOENT;
}

bool cgroups_hold_vms(const struct site *site)
{
    return count_cgroups(site, has_members) > 0;
}

int cgroups_remove(const struct site *site, struct error *err)
{
    struct deadline deadline = deadline_in(REMOVE_TIMEOUT_MS);
    while (count_cgroups(site, resists_removal) > 0) {
        if (deadline_passed(deadline))
            return error_set(err, -EBUSY, "cannot remove the cgroup %s: a process in it does not end", site->cgroup);
        deadline_sleep(deadline_in(REMOVE_RETRY_MS));
    }
    return 0;
}
