#include "services/scheduler/failover/failover.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/relocation.h"
#include "services/scheduler/failover/leases.h"
#include "services/scheduler/failover/move.h"
#include "services/scheduler/failover/patrol.h"

#include <string.h>
#include <sys/param.h>

#define MOVE_THREADS 16
#define CALL_THREADS 128
#define SWAP_TRIES 8
#define WAIT_MAX_MS 10000

/* Returns 1 if there is a move to drive. */
static int move_request(struct failover *failover, const Bus__MoveRequest *request, struct error *err)
{
    CLEANUP(title_clear) struct title title = { 0 };
    int r = title_read(failover->bus, request->sandbox_id, &title, err);
    if (r < 0)
        return r;
    const Bus__Owner *owner = title.owner;
    if (owner->move)
        return !owner->move->is_stalled;
    if (owner->generation != request->generation || strcmp(owner->move_id, request->move_id) == 0)
        return 0;
    r = move_begin(failover, &title, request, err);
    return r < 0 ? r : 1;
}

static int handle_move(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct failover *failover = context;
    const Bus__MoveRequest *request = message;
    struct sandbox_id id;
    struct operation_id move_id;
    if (sandbox_id_parse(request->sandbox_id, &id) < 0 || operation_id_parse(request->move_id, &move_id) < 0)
        return error_refuse(err, ERROR_INVALID, "a move needs its own ID and its sandbox's");

    int r = -EEXIST;
    for (unsigned tries = 0; r == -EEXIST && tries < SWAP_TRIES; tries++)
        r = move_request(failover, request, err);
    if (r > 0) {
        chores_add(failover->moves, id.text);
        chores_await(failover->moves, id.text, deadline_in(MIN(request->wait_ms, WAIT_MAX_MS)));
    }
    CLEANUP(title_clear) struct title title = { 0 };
    if (r >= 0)
        r = title_read(failover->bus, id.text, &title, err);
    if (r == 0)
        bus_reply(caller, &title.owner->base);
    return r;
}

static int forecast_one(struct failover *failover, struct survey *survey, const char *sandbox_id,
                        struct destination *out, struct error *err)
{
    CLEANUP(title_clear) struct title title = { 0 };
    int r = title_read(failover->bus, sandbox_id, &title, err);
    if (r < 0)
        return r;
    Bus__Move move = title.owner->move ? *title.owner->move : move_away(&title);
    return move_choose(survey, &title, &move, out, err);
}

struct prospect {
    Bus__Forecast__Entry entry;
    struct destination destination;
    struct error why;
    struct failure_view view;
};

static int handle_forecast(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct failover *failover = context;
    const Bus__ForecastRequest *request = message;
    size_t count = request->n_sandbox_ids;
    if (count > FORECAST_SANDBOXES_MAX)
        return error_refuse(err, ERROR_INVALID, "a forecast is of at most %d sandboxes", FORECAST_SANDBOXES_MAX);
    CLEANUP(freep) struct prospect *prospects = calloc(count + 1, sizeof(*prospects));
    CLEANUP(freep) Bus__Forecast__Entry **entries = calloc(count + 1, sizeof(Bus__Forecast__Entry *));
    if (!prospects || !entries)
        return error_no_memory(err);
    CLEANUP(survey_clear) struct survey survey = { 0 };
    int r = survey_take(failover, &survey, err);
    if (r < 0)
        return r;

    for (size_t i = 0; i < count; i++) {
        struct prospect *prospect = &prospects[i];
        entries[i] = &prospect->entry;
        bus__forecast__entry__init(entries[i]);
        entries[i]->host = prospect->destination.host;
        if (forecast_one(failover, &survey, request->sandbox_ids[i], &prospect->destination, &prospect->why) == 0)
            continue;
        /* That is about the bus, and would be as slow to learn for each of the rest. */
        if (prospect->why.kind == ERROR_UNAVAILABLE) {
            *err = prospect->why;
            return -EIO;
        }
        entries[i]->failure = failure_view_init(&prospect->view, &prospect->why);
    }
    Bus__Forecast forecast = BUS__FORECAST__INIT;
    forecast.entries = entries;
    forecast.n_entries = count;
    bus_reply(caller, &forecast.base);
    return 0;
}

/* The owner that is left has no host, which makes the host destroy its copy if it ever comes back. */
static int sandbox_abandon(struct bus *bus, const char *host, const char *sandbox_id, struct error *err)
{
    CLEANUP(title_clear) struct title title = { 0 };
    int r = title_read(bus, sandbox_id, &title, err);
    if (r < 0 || strcmp(title.owner->host, host) != 0)
        return r == -ENOENT ? 0 : r;
    if (!title.is_host_lost)
        return error_refuse(err, ERROR_CONFLICT, "host %s has come back", host);

    Bus__Owner none = BUS__OWNER__INIT;
    none.format = RECORD_FORMAT;
    none.generation = title.owner->generation + 1;
    r = title_swap(&title, &none, NULL, err);
    if (r < 0)
        return r;
    log_warn("%s is given up with host %s", sandbox_id, host);
    return bucket_delete(bus, BUCKET_SANDBOXES, sandbox_id, err);
}

static int handle_forget(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct failover *failover = context;
    const Bus__ForgetRequest *request = message;
    bool is_lost = false;
    int r = lease_is_revoked(failover->bus, request->host, &is_lost, err);
    if (r == 0 && !is_lost)
        return error_refuse(err, ERROR_CONFLICT,
                            "host %s is not lost: stop its services, and wait for its lease to end", request->host);
    CLEANUP(buffer_clear) struct buffer found = { 0 };
    if (r == 0)
        r = bucket_watch_catch_up(failover->owners->watch, deadline_in(WAIT_MAX_MS), err);
    if (r == 0)
        r = owners_find_on_host(failover->owners, request->host, &found, err);
    const struct sandbox_id *ids = (const void *)found.data;
    size_t count = found.size / sizeof(*ids);
    if (r == 0 && count > 0 && !request->is_forced)
        return error_refuse(err, ERROR_CONFLICT, "host %s still has %zu sandboxes, which force would give up for good",
                            request->host, count);
    for (size_t i = 0; r == 0 && i < count; i++)
        r = sandbox_abandon(failover->bus, request->host, ids[i].text, err);
    /* The revoked lease stays, so that a sandbox given to this host at the last moment is still recovered. */
    if (r == 0)
        r = bucket_delete(failover->bus, BUCKET_HOSTS, request->host, err);
    if (r == 0)
        bus_reply(caller, NULL);
    return r;
}

int failover_start(struct failover *failover, struct error *err)
{
    static const struct bus_method methods[] = {
        { "move", &bus__move_request__descriptor, handle_move },
        { "forecast", &bus__forecast_request__descriptor, handle_forecast },
        { "forget", &bus__forget_request__descriptor, handle_forget },
    };
    failover->moves = chores_new(MOVE_THREADS, move_drive, failover);
    if (!failover->moves)
        return error_no_memory(err);
    int r = owners_start(failover->bus, &failover->owners, err);
    if (r == 0)
        r = patrol_start(failover, err);
    return r < 0
               ? r
               : bus_serve(failover->bus, SUBJECT_FAILOVER, methods, ARRAY_SIZE(methods), CALL_THREADS, failover, err);
}
