#include "cli/host/stack.h"

#include "cli/host/cgroups.h"
#include "cli/host/environment.h"
#include "cli/host/logfile.h"
#include "cli/host/mounts.h"
#include "cli/host/pool.h"
#include "cli/host/port.h"
#include "cli/host/profiles.h"
#include "cli/host/roster.h"
#include "cli/host/state.h"
#include "cli/host/supervisor.h"
#include "cli/output/report.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/random.h"
#include "lib/text.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#define PASSWORD_BYTES 24
#define PAUSE_MS 20
#define UNIT_GRACE_MS 5000

bool stack_is_supervised(const struct site *site)
{
    return roster_read(site, ROSTER_SUPERVISOR).pid != 0;
}

static int bus_configure(const struct site *site, uint16_t *port, struct error *err)
{
    int r = port_reserve_any(port);
    if (r < 0)
        return error_errno(err, r, "cannot find a port for the bus on 127.0.0.1");

    uint8_t secret[PASSWORD_BYTES];
    char password[2 * PASSWORD_BYTES + 1];
    random_fill(secret, sizeof secret);
    text_hex(secret, sizeof secret, password);

    char text[512];
    (void)text_format(text, sizeof text,
                      "listen: \"127.0.0.1:%u\"\n"
                      "max_payload: 8MB\n"
                      "authorization { user: berth, password: \"%s\", timeout: 30 }\n"
                      "jetstream { store_dir: \"%s/state/%s\" }\n",
                      *port, password, site->run_dir, units[UNIT_BUS].state);
    struct path path = site_run_path(site, "nats.conf");
    r = fs_replace(path.text, text, strlen(text), 0400);
    if (r == 0 && chown(path.text, unit_uid(site, UNIT_BUS), 0) < 0)
        r = -errno;
    if (r < 0)
        return error_errno(err, r, "cannot write %s", path.text);
    return environment_save(site, *port, password, err);
}

static int directory_make(struct path path, mode_t mode, struct error *err)
{
    int r = fs_make_directories(path.text, mode);
    return r < 0 ? error_errno(err, r, "cannot make %s", path.text) : 0;
}

int stack_start(const struct site *site, const struct host_settings *settings, struct error *err)
{
    uint16_t bus_port = 0;
    int r = directory_make(site_path(site, "logs"), 0700, err);
    if (r == 0)
        r = directory_make(site_run_path(site, "services"), 0755, err);
    if (r == 0)
        r = state_mount(site, settings->pool_mib, err);
    if (r == 0)
        r = profiles_mount(site, err);
    if (r == 0)
        r = bus_configure(site, &bus_port, err);
    return r < 0 ? r : supervisor_start(site, bus_port, settings->log_mib << 20, err);
}

static int pause_for(const char *name, struct deadline deadline, struct error *err)
{
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    sigdelset(&blocked, SIGCHLD);
    sigdelset(&blocked, SIGPIPE);
    if (sigtimedwait(&blocked, NULL, &(struct timespec){ .tv_nsec = PAUSE_MS * 1000000L }) > 0)
        return error_set(err, -EINTR, "interrupted");
    if (deadline_passed(deadline))
        return error_set(err, -ETIMEDOUT, "timed out waiting for %s (the limit is up.timeout)", name);
    return 0;
}

static int blame(const struct site *site, const char *name, struct error *err)
{
    char line[sizeof err->message];
    return error_set(err, -ECHILD, "%s failed: %s (see %s)", name, logfile_last_line(site, name, line, sizeof line),
                     site_path(site, "logs/%s.log", name).text);
}

int stack_await(const struct site *site, enum unit_id last, bool is_new, struct deadline deadline, struct error *err)
{
    uint64_t began_at_ms = clock_monotonic_ms();
    for (;;) {
        if (!stack_is_supervised(site))
            return blame(site, ROSTER_SUPERVISOR, err);

        const char *awaited = NULL;
        for (enum unit_id unit = 0; unit <= last; unit++) {
            struct roster_entry entry = roster_read(site, units[unit].name);
            if (is_new ? entry.restarts > 0 : entry.is_failing)
                return blame(site, units[unit].name, err);
            if (!entry.is_ready && !awaited)
                awaited = units[unit].name;
        }
        if (!awaited)
            return 0;
        progress_show("Waiting for %s (%ju s)", awaited, (uintmax_t)(clock_monotonic_ms() - began_at_ms) / 1000);
        int r = pause_for(awaited, deadline, err);
        if (r < 0)
            return r;
    }
}

int stack_end_unit(const struct site *site, enum unit_id unit, struct error *err)
{
    return roster_stop(site, units[unit].name, UNIT_GRACE_MS, err);
}

int stack_stop(const struct site *site, struct error *err)
{
    int r = roster_stop(site, ROSTER_SUPERVISOR, SUPERVISOR_GRACE_MS, err);
    for (int unit = UNIT_COUNT - 1; r == 0 && unit >= 0; unit--)
        r = stack_end_unit(site, unit, err);
    return r;
}

int stack_remove(struct site *site, struct error *err)
{
    int r = stack_stop(site, err);
    if (r == 0)
        r = cgroups_remove(site, err);
    if (r == 0)
        r = mounts_remove_under(site->run_dir, err);
    if (r == 0)
        r = site_release(site, err);
    return r < 0 ? r : pool_await_release(site, err);
}
