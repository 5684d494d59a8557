#include "services/api/core/fleet.h"

#include "lib/mirror.h"

#include <sys/param.h>

static const char all_hosts[] = "SELECT record FROM records ORDER BY key";

static int store_host(struct mirror *mirror, const char *name, const void *value, struct error *err)
{
    const Bus__Host *host = value;
    return sql_run(mirror->sql, "REPLACE INTO records VALUES (?, ?)", SQL_ARGS(SQL_TEXT(name), SQL_MESSAGE(host)), err);
}

int fleet_start(struct bus *bus, struct mirror **out, struct error *err)
{
    static const struct mirror_kind kind = {
        .bucket = BUCKET_HOSTS,
        .type = &bus__host__descriptor,
        .schema = "CREATE TABLE records (key TEXT PRIMARY KEY, record BLOB)",
        .store = store_host,
    };
    return mirror_start(bus, &kind, out, err);
}

int fleet_visit(struct core *core, int (*visit)(void *context, const void *host), void *context, struct error *err)
{
    int r = bucket_watch_catch_up(core->fleet->watch, deadline_in(CORE_CALL_MS), err);
    if (r < 0)
        return r;
    return mirror_visit(core->fleet, all_hosts, NULL, visit, context, err);
}

static int widen(void *context, const void *record)
{
    Bus__Resources *largest = context;
    const Bus__Host *host = record;
    if (host->largest) {
        largest->vcpu = MAX(largest->vcpu, host->largest->vcpu);
        largest->memory_mib = MAX(largest->memory_mib, host->largest->memory_mib);
        largest->disk_mib = MAX(largest->disk_mib, host->largest->disk_mib);
    }
    return 1;
}

int fleet_largest(struct core *core, Bus__Resources *out, struct error *err)
{
    bus__resources__init(out);
    return mirror_visit(core->fleet, all_hosts, NULL, widen, out, err);
}
