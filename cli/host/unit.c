#include "cli/host/unit.h"

#include "lib/confinement.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const struct unit units[UNIT_COUNT] = {
    [UNIT_BUS] = { "nats-server", .state = "nats" },
    [UNIT_WORKER] = { "berth-vmm-worker", .state = "worker", .stays_root = true },
    [UNIT_BROKER] = { "berth-credbroker", .state = "broker" },
    [UNIT_GATEWAY] = { "berth-gateway" },
    [UNIT_SCHEDULER] = { "berth-scheduler" },
    [UNIT_API] = { "berth-api" },
};

uid_t unit_uid(const struct site *site, enum unit_id unit)
{
    return units[unit].stays_root ? 0 : site->service_uid_base + unit;
}

int unit_find(enum unit_id unit, struct path *out, struct error *err)
{
    const char *name = units[unit].name;
    if (unit == UNIT_BUS) {
        int r = fs_find_program(name, out->text, sizeof out->text);
        return r < 0 ? error_set(err, r, "%s is not installed", name) : 0;
    }
    int r = fs_sibling_program(name, out->text, sizeof out->text);
    if (r == 0 && access(out->text, X_OK) < 0)
        r = -errno;
    return r < 0 ? error_errno(err, r, "cannot find %s beside berth", name) : 0;
}

struct path unit_notify_path(const struct site *site, enum unit_id unit)
{
    return site_run_path(site, "services/%s.notify", units[unit].name);
}

/* nats-server cannot confine itself, so it starts confined. */
static void exec_bus(const struct site *site, const char *program)
{
    /* One host's records make a small heap. Go would collect it so often that this doubled the cost of a transfer. */
    static const char *const environment[] = { "GOGC=400", NULL };
    uid_t uid = unit_uid(site, UNIT_BUS);
    int r = confinement_enter(CONFINE_BUS, uid, uid, &(struct error){ 0 });
    if (r < 0)
        errno = -r;
    else
        execle(program, program, "--config", site_run_path(site, "nats.conf").text, NULL, environment);
}

/* A service starts as root, so that it and its configuration may lie where its user cannot reach. */
static void exec_service(const struct site *site, enum unit_id unit, const char *program)
{
    char user[16];
    (void)text_format(user, sizeof user, "%u", unit_uid(site, unit));
    if (setenv("NOTIFY_SOCKET", unit_notify_path(site, unit).text, 1) < 0)
        return;
    execl(program, program, "--config", site_run_path(site, "berth.ini").text, units[unit].stays_root ? NULL : "--user",
          user, NULL);
}

void unit_exec(const struct site *site, enum unit_id unit, const char *program)
{
    if (unit == UNIT_BUS)
        exec_bus(site, program);
    else
        exec_service(site, unit, program);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", program, strerror(errno));
    _exit(EXIT_FAILURE);
}
