#include "services/vmm-worker/host/slot.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/guest_link.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/vmm-worker/host/console.h"
#include "services/vmm-worker/host/netns.h"
#include "services/vmm-worker/host/process.h"

#include <dirent.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define CGROUP_RETRY_MS 5

enum slot_state {
    SLOT_FREE,
    SLOT_LEFT,    /* By an earlier worker. */
    SLOT_PARTIAL, /* Being made or destroyed. */
    SLOT_WHOLE,
};

struct slots {
    char run_dir[SLOT_PATH_SIZE - 16];
    uid_t uid_base;
    struct cgroups *cgroups;

    pthread_mutex_t mutex;
    uint8_t states[SLOTS_MAX];
    size_t used_count;
};

static struct slot slot_at(const struct slots *slots, unsigned index)
{
    struct slot slot = { .index = index, .uid = slots->uid_base + index, .cgroup = { slots->cgroups, index } };
    text_format(slot.dir, sizeof slot.dir, "%s/slots/%u", slots->run_dir, index);
    text_format(slot.netns, sizeof slot.netns, SLOT_NETNS_FORMAT, slots->run_dir, index);
    return slot;
}

static bool change_state(struct slots *slots, unsigned index, enum slot_state from, enum slot_state to)
{
    LOCK_SCOPE(&slots->mutex);
    if (index >= SLOTS_MAX || slots->states[index] != from)
        return false;

    slots->states[index] = to;
    if (from == SLOT_FREE)
        slots->used_count++;
    if (to == SLOT_FREE && --slots->used_count == 0)
        cgroups_remove(slots->cgroups);
    return true;
}

static void note_left(void *context, const char *name)
{
    uint64_t index = 0;
    if (text_to_u64(name, SLOTS_MAX - 1, &index) == 0)
        change_state(context, (unsigned)index, SLOT_FREE, SLOT_LEFT);
}

static int scan_directory(struct slots *slots, const char *name, mode_t mode, struct error *err)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/%s", slots->run_dir, name);
    DIR *directory = mkdir(path, mode) < 0 && errno != EEXIST ? NULL : opendir(path);
    if (!directory)
        return error_errno(err, -errno, "cannot open %s", path);

    for (const struct dirent *entry; (entry = readdir(directory));)
        note_left(slots, entry->d_name);
    closedir(directory);
    return 0;
}

int slots_open(const char *run_dir, const char *cgroup_name, uid_t uid_base, struct slots **out, struct error *err)
{
    CLEANUP(slots_freep) struct slots *slots = calloc(1, sizeof *slots);
    if (!slots)
        return error_no_memory(err);
    pthread_mutex_init(&slots->mutex, NULL);
    slots->uid_base = uid_base;

    int r = text_copy(slots->run_dir, sizeof slots->run_dir, run_dir);
    if (r == 0)
        r = fs_make_directories(run_dir, 0755);
    if (r < 0)
        return error_errno(err, r, "cannot make the run directory %s", run_dir);

    r = cgroups_open(cgroup_name, &slots->cgroups, err);
    if (r == 0)
        r = scan_directory(slots, "slots", 0700, err);
    if (r == 0)
        r = scan_directory(slots, "netns", 0755, err);
    if (r < 0)
        return r;
    cgroups_each(slots->cgroups, note_left, slots);

    *out = TAKE(slots);
    return 0;
}

void slots_freep(struct slots **slots)
{
    if (*slots)
        cgroups_freep(&(*slots)->cgroups);
    free(TAKE(*slots));
}

void slots_sweep(struct slots *slots, struct deadline deadline)
{
    for (unsigned index = 0; index < SLOTS_MAX; index++) {
        if (change_state(slots, index, SLOT_LEFT, SLOT_PARTIAL)) {
            struct slot slot = slot_at(slots, index);
            slot_destroy(slots, &slot, deadline);
        }
    }
}

int slots_list(struct slots *slots, uint32_t **out, size_t *count)
{
    LOCK_SCOPE(&slots->mutex);
    uint32_t *numbers = calloc(slots->used_count + 1, sizeof *numbers);
    if (!numbers)
        return -ENOMEM;

    *count = 0;
    for (unsigned index = 0; index < SLOTS_MAX; index++)
        if (slots->states[index] == SLOT_WHOLE)
            numbers[(*count)++] = index;
    *out = numbers;
    return 0;
}

static int make_directory(const struct slot *slot, struct error *err)
{
    /* Shared, so that a mount made here later appears in a jail that is running. */
    if (mkdir(slot->dir, 0700) < 0 || mount("berth-slot", slot->dir, "tmpfs", MS_NOSUID, "size=256m,mode=0700") < 0 ||
        mount(NULL, slot->dir, NULL, MS_SHARED, NULL) < 0)
        return error_errno(err, -errno, "cannot mount a tmpfs at %s", slot->dir);
    return 0;
}

int slot_create(struct slots *slots, const struct cgroup_limits *limits, struct slot *out, struct error *err)
{
    unsigned index = 0;
    while (index < SLOTS_MAX && !change_state(slots, index, SLOT_FREE, SLOT_PARTIAL))
        index++;
    if (index == SLOTS_MAX)
        return error_refuse(err, ERROR_CAPACITY, "all %d slots of this host are in use", SLOTS_MAX);

    struct slot slot = slot_at(slots, index);
    int r = make_directory(&slot, err);
    if (r == 0)
        r = console_create(&slot, err);
    if (r == 0)
        r = cgroup_create(slot.cgroup, limits, err);
    if (r == 0)
        r = netns_create(slot.netns, slot.uid, err);
    if (r < 0) {
        slot_destroy(slots, &slot, deadline_in(0));
        return r;
    }

    change_state(slots, index, SLOT_PARTIAL, SLOT_WHOLE);
    *out = slot;
    return 0;
}

int slot_adopt(struct slots *slots, unsigned index, struct slot *out, struct error *err)
{
    if (!change_state(slots, index, SLOT_LEFT, SLOT_WHOLE))
        return error_set(err, -ESRCH, "slot %u is gone", index);
    *out = slot_at(slots, index);
    return 0;
}

/* Threads stay in a cgroup for a moment after their process has ended, and v1 gives no event when they leave. */
static int remove_cgroup(const struct slot *slot, struct deadline deadline)
{
    for (;;) {
        struct error ignored = { 0 };
        struct process process;
        if (process_find(slot, &process, &ignored) == 0)
            process_kill(&process);

        int r = cgroup_remove(slot->cgroup);
        if (r != -EBUSY || deadline_passed(deadline))
            return r;
        deadline_sleep(deadline_in(CGROUP_RETRY_MS));
    }
}

/* Nothing is deleted file by file, so a volume that is still mounted in a jail cannot be harmed. */
static int remove_directory(const struct slot *slot)
{
    (void)umount2(slot->dir, MNT_DETACH | UMOUNT_NOFOLLOW);
    return rmdir(slot->dir) < 0 && errno != ENOENT ? -errno : 0;
}

void slot_destroy(struct slots *slots, const struct slot *slot, struct deadline deadline)
{
    change_state(slots, slot->index, SLOT_WHOLE, SLOT_PARTIAL);

    int r = remove_cgroup(slot, deadline);
    if (r == 0)
        r = netns_remove(slot->netns);
    if (r == 0)
        r = remove_directory(slot);
    if (r < 0) {
        struct error err = { 0 };
        error_errno(&err, r, "cannot remove slot %u", slot->index);
        log_error("%s", err.message);
        return;
    }
    change_state(slots, slot->index, SLOT_PARTIAL, SLOT_FREE);
}
