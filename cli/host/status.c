#include "cli/host/host.h"
#include "cli/host/roster.h"
#include "cli/host/unit.h"

#include <jansson.h>

static json_t *pid_to_json(pid_t pid)
{
    return pid ? json_integer(pid) : json_null();
}

static int status_print_json(const struct site *site, pid_t supervisor, struct error *err)
{
    json_auto_t *status = json_pack("{s:[], s:o}", "services", "supervisor_pid", pid_to_json(supervisor));
    for (enum unit_id unit = 0; unit < UNIT_COUNT; unit++) {
        struct roster_entry entry = roster_read(site, units[unit].name);
        json_t *service = json_pack("{s:s, s:o, s:b, s:i}", "name", units[unit].name, "pid", pid_to_json(entry.pid),
                                    "ready", entry.is_ready, "restarts", (int)entry.restarts);
        if (json_array_append_new(json_object_get(status, "services"), service) < 0)
            return error_no_memory(err);
    }
    (void)json_dumpf(status, stdout, JSON_INDENT(2));
    putchar('\n');
    return 0;
}

static void status_print_table(const struct site *site)
{
    printf("%-18s %-9s %-9s %s\n", "SERVICE", "PID", "STATE", "RESTARTS");
    for (enum unit_id unit = 0; unit < UNIT_COUNT; unit++) {
        struct roster_entry entry = roster_read(site, units[unit].name);
        if (entry.pid)
            printf("%-18s %-9d %-9s %u\n", units[unit].name, entry.pid, entry.is_ready ? "ready" : "starting",
                   entry.restarts);
        else
            printf("%-18s %-9s %-9s %u\n", units[unit].name, "-", entry.is_failing ? "failing" : "stopped",
                   entry.restarts);
    }
}

int host_status(const char *dir, bool as_json, struct error *err)
{
    struct site site;
    int r = site_find(dir, &site, err);
    if (r < 0)
        return r;

    pid_t supervisor = roster_read(&site, ROSTER_SUPERVISOR).pid;
    if (as_json)
        r = status_print_json(&site, supervisor, err);
    else if (site.is_claimed)
        status_print_table(&site);
    if (r < 0 || supervisor)
        return r;

    if (!site.is_claimed)
        return site_refuse_down(&site, err);
    return error_refuse(err, ERROR_UNAVAILABLE, "the supervisor is gone: `sudo berth up%s` starts it again",
                        site_option(&site).text);
}
