#include "cli/host/host.h"
#include "cli/host/roster.h"
#include "cli/host/unit.h"
#include "cli/output/print.h"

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
    return print_json(status, err);
}

static const char *state_of(struct roster_entry entry)
{
    if (entry.pid)
        return entry.is_ready ? "ready" : "starting";
    return entry.is_failing ? "failing" : "stopped";
}

static int status_print_table(const struct site *site, struct error *err)
{
    static const struct column columns[] = {
        { "SERVICE", "name" }, { "PID", "pid" }, { "STATE", "state" }, { "RESTARTS", "restarts", cell_number }, { 0 },
    };
    json_auto_t *rows = json_array();
    for (enum unit_id unit = 0; unit < UNIT_COUNT; unit++) {
        struct roster_entry entry = roster_read(site, units[unit].name);
        json_t *row = json_pack("{s:s, s:s, s:s, s:i}", "name", units[unit].name, "pid",
                                entry.pid ? cell_format("%d", entry.pid).text : "", "state", state_of(entry),
                                "restarts", (int)entry.restarts);
        if (json_array_append_new(rows, row) < 0)
            return error_no_memory(err);
    }
    table_write(stdout, columns, rows);
    return 0;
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
        r = status_print_table(&site, err);
    if (r < 0 || supervisor)
        return r;

    if (!site.is_claimed)
        return site_refuse_down(&site, err);
    return error_refuse(err, ERROR_UNAVAILABLE, "the supervisor is gone: `sudo berth up%s` starts it again",
                        site_option(&site).text);
}
