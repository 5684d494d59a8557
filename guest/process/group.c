#include "guest/process/group.h"

#include "guest/core/loop.h"
#include "guest/system/counters.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>

#define CGROUP_ROOT "/sys/fs/cgroup"
#define COMMANDS CGROUP_ROOT "/commands"
/* With `cpu`, a command of a thousand processes gets no more time than the next command, or the daemon. */
#define CONTROLLERS "+cpu +memory +pids"

#define MIB ((uint64_t)1024 * 1024)
#define RESERVE_BASE_BYTES (6 * MIB)
#define RESERVE_SHARE 64
/* Above what a forked shell takes, so that a fork bomb is refused before it makes the guest thrash. */
#define BYTES_PER_PROCESS ((uint64_t)384 * 1024)
#define PROCESSES_MIN 64
#define PROCESSES_MAX 8192
#define SPARES_MAX 4
#define PATH_SIZE 96

struct command_group {
    char path[PATH_SIZE];
    int directory_fd;
    int memory_events_fd;
    int pids_events_fd;
    struct watcher events;
    bool is_spoiled; /* Its counters are not zero, or it was killed. */
    struct command_group **owner;
};

/* Making a cgroup costs as much as a short command, so the clean ones are used again. */
static struct command_group *spares[SPARES_MAX];
static size_t spare_count;
static uint64_t groups_made;
static uint64_t command_processes_max;

static int set_limit(const char *directory, const char *name, uint64_t value)
{
    char path[PATH_SIZE];
    char text[24];
    (void)text_format(path, sizeof(path), "%s/%s", directory, name);
    (void)text_format(text, sizeof(text), "%" PRIu64, value);
    return fs_write_existing(path, text);
}

/* Twice a command's share: after one has forked to its limit, the next still runs. */
uint64_t command_groups_processes_max(void)
{
    return 2 * command_processes_max;
}

uint64_t command_groups_processes(void)
{
    return counter_read_path(COMMANDS "/pids.current", "");
}

uint64_t command_groups_cpu_us(void)
{
    return counter_read_path(COMMANDS "/cpu.stat", "usage_usec");
}

int command_groups_init(struct error *err)
{
    uint64_t total_bytes = meminfo_bytes("MemTotal:");
    uint64_t available_bytes = meminfo_bytes("MemAvailable:");
    uint64_t reserve_bytes = MIN(RESERVE_BASE_BYTES + total_bytes / RESERVE_SHARE, available_bytes / 2);
    uint64_t limit_bytes = available_bytes - reserve_bytes;
    command_processes_max = MIN(MAX(limit_bytes / BYTES_PER_PROCESS, PROCESSES_MIN), PROCESSES_MAX);

    int r = fs_write_existing(CGROUP_ROOT "/cgroup.subtree_control", CONTROLLERS);
    if (r >= 0)
        r = fs_make_directories(COMMANDS, 0755);
    if (r >= 0)
        r = fs_write_existing(COMMANDS "/cgroup.subtree_control", CONTROLLERS);
    if (r >= 0)
        r = set_limit(COMMANDS, "memory.max", limit_bytes);
    if (r >= 0)
        r = set_limit(COMMANDS, "pids.max", command_groups_processes_max());
    return r < 0 ? error_errno(err, r, "cannot set up " COMMANDS) : 0;
}

void command_group_disown(struct command_group *group)
{
    if (group && group->owner)
        *TAKE(group->owner) = NULL;
}

static void group_freep(struct command_group **pointer)
{
    struct command_group *group = *pointer;
    if (!group)
        return;
    command_group_disown(group);
    closep(&group->directory_fd);
    closep(&group->memory_events_fd);
    closep(&group->pids_events_fd);
    watcher_close(&group->events);
    (void)rmdir(group->path);
    free(group);
}

static bool is_populated(const struct command_group *group)
{
    return counter_read(group->events.fd, "populated") != 0;
}

static void on_group_event(struct watcher *watcher, uint32_t events)
{
    (void)events;
    struct command_group *group = OWNER_OF(watcher, struct command_group, events);
    if (!is_populated(group))
        group_freep(&group);
}

static int group_new(struct command_group **out)
{
    CLEANUP(group_freep) struct command_group *group = malloc(sizeof(*group));
    if (!group)
        return -ENOMEM;
    *group = (struct command_group){ .directory_fd = -1,
                                     .memory_events_fd = -1,
                                     .pids_events_fd = -1,
                                     .events = { .fd = -1, .ready = on_group_event } };
    (void)text_format(group->path, sizeof(group->path), COMMANDS "/%" PRIu64, ++groups_made);
    if (mkdir(group->path, 0755) < 0)
        return -errno;
    group->directory_fd = open(group->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (group->directory_fd < 0)
        return -errno;
    group->memory_events_fd = openat(group->directory_fd, "memory.events", O_RDONLY | O_CLOEXEC);
    group->pids_events_fd = openat(group->directory_fd, "pids.events", O_RDONLY | O_CLOEXEC);
    group->events.fd = openat(group->directory_fd, "cgroup.events", O_RDONLY | O_CLOEXEC);
    if (group->memory_events_fd < 0 || group->pids_events_fd < 0 || group->events.fd < 0)
        return -errno;
    int r = set_limit(group->path, "pids.max", command_processes_max);
    if (r >= 0)
        *out = TAKE(group);
    return r;
}

int command_group_take(struct command_group **owner, struct error *err)
{
    if (spare_count) {
        *owner = spares[--spare_count];
    } else {
        int r = group_new(owner);
        if (r < 0)
            return error_errno(err, r, "cannot make a cgroup for the command");
    }
    (*owner)->owner = owner;
    return 0;
}

int command_group_fd(const struct command_group *group)
{
    return group->directory_fd;
}

Guest__Exit__Limit command_group_limit_hit(struct command_group *group)
{
    Guest__Exit__Limit limit = GUEST__EXIT__LIMIT__NONE;
    /* Processes first: a fork bomb may run out of memory as well. */
    if (counter_read(group->pids_events_fd, "max"))
        limit = GUEST__EXIT__LIMIT__PROCESSES;
    else if (counter_read(group->memory_events_fd, "oom_kill"))
        limit = GUEST__EXIT__LIMIT__MEMORY;
    group->is_spoiled |= limit != GUEST__EXIT__LIMIT__NONE;
    return limit;
}

void command_group_kill(struct command_group *group)
{
    group->is_spoiled = true;
    (void)set_limit(group->path, "cgroup.kill", 1);
}

void command_group_retire(struct command_group *group)
{
    if (is_populated(group)) {
        if (watcher_set(&group->events, EPOLLPRI) == 0)
            return;
    } else if (!group->is_spoiled && spare_count < SPARES_MAX) {
        command_group_disown(group);
        spares[spare_count++] = group;
        return;
    }
    group_freep(&group);
}
