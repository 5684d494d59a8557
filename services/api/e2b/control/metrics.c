/* A sandbox's figures. Nothing samples them while nobody asks, so the series has one point: now. */
#include "services/api/core/worker.h"
#include "services/api/e2b/control/control.h"
#include "services/api/e2b/control/sandbox_json.h"
#include "services/api/json/value.h"

#include <sys/param.h>

#define CPU_WINDOW_MS 200

/* A client's "until now" lies a little in the past when it arrives. E2B's own points are this far apart. */
#define POINT_SPAN_S 5

static int read_stats(struct sandbox_ref *sandbox, Bus__Stats **out, struct error *err)
{
    return worker_call(sandbox, "stats", NULL, &bus__stats__descriptor, out, deadline_in(CORE_CALL_MS), err);
}

static int measure(struct e2b_request *request, struct sandbox_ref *sandbox, uint32_t vcpus, struct error *err)
{
    CLEANUP(message_freep) Bus__Stats *before = NULL;
    CLEANUP(message_freep) Bus__Stats *now = NULL;
    uint64_t started_us = clock_monotonic_us();
    int r = read_stats(sandbox, &before, err);
    if (r < 0)
        return r;
    deadline_sleep(deadline_in(CPU_WINDOW_MS));
    double window_us = (double)(clock_monotonic_us() - started_us);
    r = read_stats(sandbox, &now, err);
    if (r < 0)
        return r;

    double used_us = (double)(MAX(now->cpu_usage_usec, before->cpu_usage_usec) - before->cpu_usage_usec);
    uint64_t now_ms = clock_unix_ms();
    const struct member members[] = {
        { "timestamp", value_time((int64_t)now_ms) },
        { "timestampUnix", value_u64(now_ms / 1000) },
        { "cpuCount", value_u64(vcpus) },
        { "cpuUsedPct", json_real(MIN(100.0, 100 * used_us / window_us / MAX(vcpus, 1))) },
        { "memUsed", value_u64(now->memory_current) },
        { "memTotal", value_u64(now->memory_max) },
        { "memCache", value_u64(now->memory_cached) },
        { "diskUsed", value_u64(now->disk_used) },
        { "diskTotal", value_u64(now->disk_total) },
    };
    return e2b_reply(request, 200, json_pack("[o]", value_object(members, ARRAY_SIZE(members))), err);
}

int e2b_metrics(struct e2b_request *request, struct error *err)
{
    uint64_t start_s = 0, end_s = INT64_MAX, now_s = clock_unix_ms() / 1000;
    struct sandbox_ref sandbox;
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    if (e2b_query_number(request, "start", INT64_MAX, &start_s, err) < 0 ||
        e2b_query_number(request, "end", INT64_MAX, &end_s, err) < 0)
        return -EINVAL;
    int r = e2b_request_record(request, &sandbox, &record, err);
    if (r < 0)
        return r;
    if (e2b_state_of(record) != E2B_RUNNING || start_s > now_s + 1 || end_s + POINT_SPAN_S < now_s)
        return e2b_reply(request, 200, json_array(), err);
    return measure(request, &sandbox, record->resources->vcpu, err);
}
