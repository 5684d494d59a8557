#include "services/api/core/drain.h"

#include "lib/cleanup.h"
#include "lib/relocation.h"
#include "lib/text.h"
#include "proto/scheduler.pb-c.h"
#include "services/api/core/directory.h"

#define ROUND_MS 20000
/* Each stands still while it shares the host's disk and link with the others. */
#define MOVES_AT_ONCE 4
#define TURN_MS 250

void drain_clear(struct drain *drain)
{
    buffer_clear(&drain->storage);
}

static int departure_add(void *context, const void *record)
{
    struct drain *drain = context;
    if (drain->count == FORECAST_SANDBOXES_MAX) {
        drain->unlisted_count++;
        return 1;
    }
    struct departure departure = { .relocation.id = operation_id_new() };
    int r = directory_refer(drain->core, record, &departure.relocation.sandbox);
    if (r == 0)
        r = buffer_append(&drain->storage, &departure, sizeof(departure));
    if (r < 0)
        return r;
    drain->departures = (void *)drain->storage.data;
    drain->count++;
    return 1;
}

static int larger_first(const void *a, const void *b)
{
    uint32_t first = ((const struct departure *)a)->relocation.sandbox.memory_mib;
    uint32_t second = ((const struct departure *)b)->relocation.sandbox.memory_mib;
    return (first < second) - (first > second);
}

static int drain_forecast(struct drain *drain, struct error *err)
{
    const char *ids[FORECAST_SANDBOXES_MAX];
    for (size_t i = 0; i < drain->count; i++)
        ids[i] = drain->departures[i].relocation.sandbox.id.text;
    Bus__ForecastRequest request = BUS__FORECAST_REQUEST__INIT;
    request.sandbox_ids = ids;
    request.n_sandbox_ids = drain->count;
    CLEANUP(message_freep) Bus__Forecast *forecast = NULL;
    int r = bus_call(drain->core->bus, SUBJECT_FAILOVER ".forecast", &request.base, &bus__forecast__descriptor,
                     &forecast, deadline_in(CORE_CALL_MS), err);
    if (r < 0)
        return r;
    if (forecast->n_entries != drain->count)
        return error_set(err, -EBADMSG, "the scheduler's forecast is of other sandboxes");

    for (size_t i = 0; i < drain->count; i++) {
        struct departure *departure = &drain->departures[i];
        const Bus__Forecast__Entry *entry = forecast->entries[i];
        departure->status = entry->failure ? DEPARTURE_BLOCKED : DEPARTURE_MOVABLE;
        if (entry->failure)
            (void)failure_to_error(entry->failure, &departure->why);
        (void)text_copy(departure->relocation.host, sizeof(departure->relocation.host), entry->host);
    }
    return 0;
}

static void departure_follow(struct departure *departure, uint64_t wait_ms)
{
    struct error ignored = { 0 };
    struct sandbox_ref sandbox = departure->relocation.sandbox;
    int r = relocation_follow(&departure->relocation, deadline_in(wait_ms), &departure->why);
    if (r == 0 || r == -EINPROGRESS)
        departure->status = r == 0 ? DEPARTURE_MOVED : DEPARTURE_MOVING;
    else
        departure->status = directory_read(&sandbox, NULL, &ignored) == -ENOENT ? DEPARTURE_DELETED : DEPARTURE_BLOCKED;
}

static void drain_move(struct drain *drain)
{
    struct deadline deadline = deadline_in(ROUND_MS);
    size_t started = 0, moving = 0;
    while ((started < drain->count || moving > 0) && !deadline_passed(deadline)) {
        if (started < drain->count && moving < MOVES_AT_ONCE) {
            departure_follow(&drain->departures[started], 0);
            moving += drain->departures[started++].status == DEPARTURE_MOVING;
            continue;
        }
        for (size_t i = 0; i < started; i++) {
            if (drain->departures[i].status != DEPARTURE_MOVING)
                continue;
            departure_follow(&drain->departures[i], TURN_MS);
            moving -= drain->departures[i].status != DEPARTURE_MOVING;
        }
    }
}

int drain_round(struct core *core, const char *host, bool is_dry_run, struct drain *out, struct error *err)
{
    out->core = core;
    int r = directory_visit_host(core, host, departure_add, out, err);
    if (r < 0 || out->count == 0)
        return r;
    qsort(out->departures, out->count, sizeof(*out->departures), larger_first);
    /* On a single host each is refused at once, with the reason. */
    if (is_dry_run && core->is_pool)
        return drain_forecast(out, err);
    drain_move(out);
    return 0;
}
