#include "services/api/core/fleet.h"

#include "lib/cleanup.h"
#include "lib/metrics.h"
#include "lib/mirror.h"
#include "lib/relocation.h"
#include "proto/scheduler.pb-c.h"

#include <string.h>
#include <sys/param.h>

#define REBUILD_MS 170000

static const char all_hosts[] = "SELECT record FROM records ORDER BY key";

static int store_host(struct mirror *mirror, const char *name, const void *value, struct error *err)
{
    const Bus__Host *host = value;
    Bus__Resources largest = host->largest ? *host->largest : (Bus__Resources)BUS__RESOURCES__INIT;
    return sql_run(mirror->sql, "REPLACE INTO records VALUES (?, ?, ?, ?, ?)",
                   SQL_ARGS(SQL_TEXT(name), SQL_INT(largest.vcpu), SQL_INT(largest.memory_mib),
                            SQL_INT(largest.disk_mib), SQL_MESSAGE(host)),
                   err);
}

int fleet_start(struct bus *bus, struct mirror **out, struct error *err)
{
    static const struct mirror_kind kind = {
        .bucket = BUCKET_HOSTS,
        .type = &bus__host__descriptor,
        .schema = "CREATE TABLE records (key TEXT PRIMARY KEY, vcpu INTEGER, memory_mib INTEGER, disk_mib INTEGER,"
                  "  record BLOB);"
                  "CREATE INDEX by_vcpu ON records (vcpu);"
                  "CREATE INDEX by_memory ON records (memory_mib);"
                  "CREATE INDEX by_disk ON records (disk_mib)",
        .store = store_host,
    };
    return mirror_start(bus, &kind, out, err);
}

static struct metric hosts = { "berth_hosts", METRIC_GAUGE, "As this API sees them.", { "state" } };
static const char *const states[] = { "lost", "cordoned", "ready", "unready" };

static size_t state_index(const Bus__Host *host)
{
    return host->is_lost ? 0 : host->is_cordoned ? 1 : host->accepting ? 2 : 3;
}

const char *host_state(const Bus__Host *host)
{
    return states[state_index(host)];
}

static int host_count(void *counts, const void *host)
{
    ((size_t *)counts)[state_index(host)]++;
    return 1;
}

static void hosts_measure(void *context)
{
    struct core *core = context;
    size_t counts[ARRAY_SIZE(states)] = { 0 };
    (void)mirror_visit(core->fleet, all_hosts, NULL, host_count, counts, &(struct error){ 0 });
    for (size_t i = 0; i < ARRAY_SIZE(states); i++)
        metric_set(&hosts, states[i], NULL, (double)counts[i]);
}

void fleet_measure(struct core *core)
{
    metrics_on_scrape(hosts_measure, core);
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
    /* Creates ask this, so it must not grow with the fleet. */
    static const char largest_hosts[] = "SELECT record FROM records WHERE rowid IN ("
                                        "  (SELECT rowid FROM records ORDER BY vcpu DESC LIMIT 1),"
                                        "  (SELECT rowid FROM records ORDER BY memory_mib DESC LIMIT 1),"
                                        "  (SELECT rowid FROM records ORDER BY disk_mib DESC LIMIT 1))";
    bus__resources__init(out);
    return mirror_visit(core->fleet, largest_hosts, NULL, widen, out, err);
}

static int refuse_name(struct error *err)
{
    return error_refuse(err, ERROR_INVALID, "a host's name is 1 to %d letters, digits, - and _", NAME_SIZE - 1);
}

/* Its report may be among what is missing, so that is not asked for. */
int fleet_rebuild(struct core *core, const char *name, struct error *err)
{
    if (!name_is_valid(name))
        return refuse_name(err);
    /* The host is asked first, since its own record may be among what the directory has lost. */
    int r =
        bus_call(core->bus, subject_of_worker(name, "rebuild").text, NULL, NULL, NULL, deadline_in(REBUILD_MS), err);
    if (r >= 0 || err->kind != ERROR_UNAVAILABLE)
        return r;
    CLEANUP(message_freep) Bus__Host *host = NULL;
    struct error unknown = { 0 };
    int found = fleet_find(core, name, true, &host, &unknown);
    if (found >= 0 || unknown.kind != ERROR_NOT_FOUND)
        return r;
    *err = unknown;
    return found;
}

int fleet_find(struct core *core, const char *name, bool is_exact, Bus__Host **out, struct error *err)
{
    if (!name_is_valid(name))
        return refuse_name(err);
    CLEANUP(message_freep) Bus__Host *host = NULL;
    int r = is_exact ? bucket_get(core->bus, BUCKET_HOSTS, name, &bus__host__descriptor, &host, NULL, err)
                     : mirror_visit(core->fleet, "SELECT record FROM records WHERE key = ?", SQL_ARGS(SQL_TEXT(name)),
                                    mirror_copy_record, &host, err);
    if (r < 0 && r != -ENOENT)
        return r;
    if (!host || strcmp(host->name, name) != 0)
        return error_refuse(err, ERROR_NOT_FOUND, "there is no host %s", name);
    *out = TAKE(host);
    return 0;
}

int fleet_cordon(struct core *core, const Bus__Host *host, bool is_cordoned, struct error *err)
{
    if (host->is_lost)
        return error_refuse(err, ERROR_CONFLICT, "host %s is lost, and it is the host that keeps its cordon",
                            host->name);
    Bus__CordonRequest request = BUS__CORDON_REQUEST__INIT;
    request.is_cordoned = is_cordoned;
    return bus_call(core->bus, subject_of_worker(host->name, "cordon").text, &request.base, NULL, NULL,
                    deadline_in(CORE_CALL_MS), err);
}

int fleet_forget(struct core *core, const Bus__Host *host, bool is_forced, struct error *err)
{
    if (!core->is_pool)
        return error_refuse(err, ERROR_CONFLICT, "host %s is not lost: without host.lease, none ever is", host->name);
    Bus__ForgetRequest request = BUS__FORGET_REQUEST__INIT;
    request.host = host->name;
    request.is_forced = is_forced;
    return bus_call(core->bus, SUBJECT_FAILOVER ".forget", &request.base, NULL, NULL, deadline_in(CORE_CALL_MS), err);
}
