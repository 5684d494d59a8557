#include "cli/host/roster.h"

#include "cli/host/record.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>

#define KILL_TIMEOUT_MS 30000

/* What no other process with that ID shares: the boot, and the moment of the start. Empty once it has ended. */
struct birth {
    char text[80];
};

static struct birth birth_of(pid_t pid)
{
    struct birth birth = { "" };
    char path[32];
    (void)text_format(path, sizeof path, "/proc/%d/stat", pid);
    CLEANUP(freep) char *stat = NULL;
    CLEANUP(freep) char *boot = NULL;
    if (fs_read(path, 4096, &stat, NULL) < 0 || fs_read("/proc/sys/kernel/random/boot_id", 64, &boot, NULL) < 0)
        return birth;

    /* After the name, which may hold anything, come fields 3 (the state) to 22 (the start) of proc(5). */
    const char *after_name = strrchr(stat, ')');
    char state;
    char start[24];
    if (after_name &&
        sscanf(after_name, ") %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %23s", &state,
               start) == 2 &&
        state != 'Z' && state != 'X')
        (void)text_format(birth.text, sizeof birth.text, "%.36s+%s", boot, start);
    return birth;
}

static struct path record_path(const struct site *site, const char *name)
{
    return site_run_path(site, "services/%s.json", name);
}

int roster_write(const struct site *site, const char *name, struct roster_entry entry)
{
    json_auto_t *record =
        json_pack("{s:i, s:s, s:b, s:b, s:i}", "pid", entry.pid, "birth", birth_of(entry.pid).text, "ready",
                  entry.is_ready, "failing", entry.is_failing, "restarts", (int)entry.restarts);
    return record_save(record_path(site, name).text, record, 0644);
}

struct roster_entry roster_read(const struct site *site, const char *name)
{
    json_auto_t *record = NULL;
    int pid;
    const char *birth;
    int is_ready;
    int is_failing;
    int restarts;
    if (!site->is_claimed || record_load(record_path(site, name).text, &record) < 0 ||
        json_unpack(record, "{s:i, s:s, s:b, s:b, s:i}", "pid", &pid, "birth", &birth, "ready", &is_ready, "failing",
                    &is_failing, "restarts", &restarts) < 0)
        return (struct roster_entry){ 0 };

    bool is_running = birth[0] && strcmp(birth, birth_of(pid).text) == 0;
    return (struct roster_entry){ is_running ? pid : 0, is_running && is_ready, is_failing, (unsigned)restarts };
}

int roster_open(const struct site *site, const char *name)
{
    pid_t pid = roster_read(site, name).pid;
    if (pid == 0)
        return -ESRCH;
    CLEANUP(closep) int fd = pidfd_open(pid, 0);
    if (fd < 0)
        return -errno;
    /* The ID may have changed hands before it was opened. */
    return roster_read(site, name).pid == pid ? take_fd(&fd) : -ESRCH;
}

static bool signal_ends(int process, int number, uint64_t timeout_ms)
{
    (void)pidfd_send_signal(process, number, NULL, 0);
    return deadline_poll(deadline_in(timeout_ms), process, POLLIN) > 0;
}

int roster_stop(const struct site *site, const char *name, uint64_t grace_ms, struct error *err)
{
    CLEANUP(closep) int process = roster_open(site, name);
    if (process == -ESRCH)
        return 0;
    if (process < 0)
        return error_errno(err, process, "cannot stop %s", name);
    if (signal_ends(process, SIGTERM, grace_ms) || signal_ends(process, SIGKILL, KILL_TIMEOUT_MS))
        return 0;
    return error_set(err, -ETIMEDOUT, "%s does not end even when killed", name);
}
