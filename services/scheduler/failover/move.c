#include "services/scheduler/failover/move.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "proto/move.pb-c.h"
#include "services/scheduler/failover/leases.h"

#include <inttypes.h>
#include <string.h>

#define REFUSERS_MAX 8
#define CATCH_UP_MS 30000
/* A worker that works for longer is asked again, after a look at its lease. */
#define CALL_TERMS 2
/* Then the others get their turn, and the patrol brings this one back. */
#define STEPS_MAX 64

/* What a step returns, unless it fails. */
enum { STEP_REST, STEP_AGAIN };

struct journey {
    struct failover *failover;
    struct title title;
    uint64_t released_generation; /* What a worker has told this scheduler that it released, or 0. */
};

int survey_take(struct failover *failover, struct survey *out, struct error *err)
{
    struct fleet *fleet = failover->fleet;
    int r = bucket_watch_catch_up(fleet->watch, deadline_in(CATCH_UP_MS), err);
    if (r < 0)
        return r;
    LOCK_SCOPE(&fleet->lock);
    out->hosts = calloc(fleet->host_count + 1, sizeof(Bus__Host *));
    if (!out->hosts)
        return error_no_memory(err);
    for (; out->count < fleet->host_count; out->count++)
        if (!(out->hosts[out->count] = message_copy(&fleet->hosts[out->count]->base)))
            return error_no_memory(err);
    return 0;
}

void survey_clear(struct survey *survey)
{
    while (survey->count > 0)
        message_free(survey->hosts[--survey->count]);
    free(TAKE(survey->hosts));
}

Bus__Move move_away(const struct title *title)
{
    Bus__Move move = BUS__MOVE__INIT;
    move.from_host = title->owner->host;
    move.is_recovery = title->is_host_lost;
    return move;
}

static int record_read(const struct title *title, Bus__Sandbox **out, struct error *err)
{
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    int r = bucket_get(title->bus, BUCKET_SANDBOXES, title->id.text, &bus__sandbox__descriptor, &record, NULL, err);
    if (r < 0)
        return r;
    if (record->state == BUS__SANDBOX__STATE__DELETED)
        return error_refuse(err, ERROR_NOT_FOUND, "there is no sandbox %s", title->id.text);
    *out = TAKE(record);
    return 0;
}

int move_choose(struct survey *survey, const struct title *title, const Bus__Move *move, struct destination *out,
                struct error *err)
{
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    int r = record_read(title, &record, err);
    return r < 0 ? r : destination_choose(survey, record, move, out, err);
}

static int choose_now(struct failover *failover, const struct title *title, const Bus__Move *move,
                      struct destination *out, struct error *err)
{
    CLEANUP(survey_clear) struct survey survey = { 0 };
    int r = survey_take(failover, &survey, err);
    return r < 0 ? r : move_choose(&survey, title, move, out, err);
}

/* Gives the sandbox to a host, at the next generation. */
static int owner_pass(const struct title *title, Bus__Owner next, Bus__Move move, const struct destination *to,
                      const struct error *failure, struct error *err)
{
    move.stage = BUS__MOVE__STAGE__ARRIVING;
    move.gives_up_memory = to->gives_up_memory;
    move.is_stalled = false;
    next.host = to->host;
    next.generation++;
    next.move = &move;
    int r = title_swap(title, &next, failure, err);
    if (r == 0)
        log_info("%s goes from %s to %s, as generation %" PRIu64 "%s%s", title->id.text, move.from_host, to->host,
                 next.generation, failure ? ": " : "", failure ? failure->message : "");
    return r;
}

int move_begin(struct failover *failover, const struct title *title, const Bus__MoveRequest *request, struct error *err)
{
    Bus__Move move = move_away(title);
    move.needs_room = request->needs_room;
    struct destination to;
    int r = choose_now(failover, title, &move, &to, err);
    if (r < 0)
        return r;
    Bus__Owner next = *title->owner;
    next.move_id = request->move_id;
    next.failure = NULL;
    if (move.is_recovery)
        return owner_pass(title, next, move, &to, NULL, err);
    next.move = &move;
    r = title_swap(title, &next, NULL, err);
    if (r == 0)
        log_info("%s is to leave %s", title->id.text, move.from_host);
    return r;
}

static int worker_ask(const struct journey *journey, const char *method, const ProtobufCMessage *request,
                      struct error *err)
{
    return bus_call(journey->title.bus, subject_of_worker(journey->title.owner->host, method).text, request, NULL, NULL,
                    deadline_in(CALL_TERMS * journey->failover->lease_ms), err);
}

/* The worker may have done it, or may yet. One that is starting, or cannot publish, says "unavailable" either way. */
static bool is_unanswered(int code, const struct error *err)
{
    return code < 0 && (err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_TIMEOUT);
}

static int swapped(int result)
{
    return result == 0 || result == -EEXIST ? STEP_AGAIN : result;
}

/* Leaves the sandbox where it is until the patrol tries again, with every host. */
static int step_stall(const struct title *title, const struct error *why, struct error *err)
{
    Bus__Owner next = *title->owner;
    Bus__Move move = BUS__MOVE__INIT;
    if (next.move) {
        move = *next.move;
        move.is_stalled = true;
        move.n_refusers = 0;
        next.move = &move;
    }
    bool is_news = !next.failure || next.failure->kind != why->kind;
    if (is_news)
        log_warn("%s has nowhere to go: %s", title->id.text, why->message);
    bool is_recorded = !is_news && (!next.move || title->owner->move->is_stalled);
    int r = is_recorded ? 0 : title_swap(title, &next, why, err);
    return r == 0 ? STEP_REST : swapped(r);
}

/* Passes it to the best host that is left, or else back. `refusal` is the last host's, or NULL. */
static int step_onward(const struct journey *journey, const Bus__Move *move, const struct error *refusal,
                       struct error *err)
{
    const struct title *title = &journey->title;
    bool is_origin_lost = false;
    int r = lease_is_revoked(title->bus, move->from_host, &is_origin_lost, err);
    if (r < 0)
        return r;
    bool can_return = !is_origin_lost && !move_was_refused_by(move, move->from_host);

    /* A lost host that has come back has a newer copy than the store. */
    struct destination to = { 0 };
    struct error why = { 0 };
    bool chooses = move->n_refusers < REFUSERS_MAX && !(can_return && move->is_recovery);
    if (chooses && choose_now(journey->failover, title, move, &to, &why) == 0)
        return swapped(owner_pass(title, *title->owner, *move, &to, refusal, err));
    if (!refusal && chooses)
        refusal = &why;
    if (!can_return)
        return step_stall(title, refusal ? refusal : &why, err);

    Bus__Move back = *move;
    back.needs_room = false;
    text_copy(to.host, sizeof(to.host), move->from_host);
    return swapped(owner_pass(title, *title->owner, back, &to, refusal, err));
}

static Bus__Target target_of(const struct title *title, const Bus__Sandbox *record)
{
    Bus__Target target = BUS__TARGET__INIT;
    target.tenant = record->tenant;
    target.sandbox_id = title->id.text;
    target.generation = title->owner->generation;
    return target;
}

static int step_leave(struct journey *journey, Bus__Target *target, struct error *err)
{
    const struct title *title = &journey->title;
    Bus__ReleaseRequest request = BUS__RELEASE_REQUEST__INIT;
    request.target = target;
    request.move_id = title->owner->move_id;
    struct error refusal = { 0 };
    int r = worker_ask(journey, "release", &request.base, &refusal);
    if (is_unanswered(r, &refusal))
        return r == -ETIMEDOUT ? STEP_AGAIN : STEP_REST;
    if (r == 0) {
        journey->released_generation = target->generation;
        return step_onward(journey, title->owner->move, NULL, err);
    }
    log_warn("%s stays on %s: %s", title->id.text, title->owner->host, refusal.message);
    Bus__Owner next = *title->owner;
    next.move = NULL;
    return swapped(title_swap(title, &next, &refusal, err));
}

static int step_refused(const struct journey *journey, struct error *refusal, struct error *err)
{
    const Bus__Owner *owner = journey->title.owner;
    const char *refusers[REFUSERS_MAX + 1];
    Bus__Move move = *owner->move;
    move.n_refusers = move.n_refusers < REFUSERS_MAX ? move.n_refusers : REFUSERS_MAX;
    for (size_t i = 0; i < move.n_refusers; i++)
        refusers[i] = move.refusers[i];
    refusers[move.n_refusers++] = owner->host;
    move.refusers = refusers;
    error_prefix(refusal, "host %s did not take it", owner->host);
    return step_onward(journey, &move, refusal, err);
}

static int step_arrive(const struct journey *journey, Bus__Target *target, struct error *err)
{
    const struct title *title = &journey->title;
    Bus__Move move = *title->owner->move;
    Bus__AdoptRequest request = BUS__ADOPT_REQUEST__INIT;
    request.target = target;
    request.needs_room = move.needs_room;
    request.gives_up_memory = move.gives_up_memory;
    struct error refusal = { 0 };
    int r = title->is_host_lost ? error_refuse(&refusal, ERROR_UNAVAILABLE, "it is lost")
                                : worker_ask(journey, "adopt", &request.base, &refusal);
    if (!title->is_host_lost && is_unanswered(r, &refusal))
        return r == -ETIMEDOUT ? STEP_AGAIN : STEP_REST;
    if (r < 0)
        return step_refused(journey, &refusal, err);

    Bus__Owner next = *title->owner;
    move.stage = BUS__MOVE__STAGE__SETTLING;
    move.is_stalled = false;
    next.move = &move;
    if (move.is_recovery || strcmp(next.host, move.from_host) != 0)
        next.failure = NULL;
    return swapped(title_swap(title, &next, NULL, err));
}

/* A host that does not hear this is away, and compares all its copies with their owners when it is back. */
static void copy_fence(const struct journey *journey, const char *host, const Bus__Target *target)
{
    const struct title *title = &journey->title;
    struct error err = { 0 };
    bool is_lost = false;
    if (strcmp(host, title->owner->host) == 0 || (lease_is_revoked(title->bus, host, &is_lost, &err) == 0 && is_lost))
        return;
    if (bus_call(title->bus, subject_of_worker(host, "fence").text, &target->base, NULL, NULL,
                 deadline_in(journey->failover->lease_ms), &err) < 0)
        log_warn("cannot have host %s drop its copy of %s: %s", host, title->id.text, err.message);
}

static int step_settle(const struct journey *journey, const Bus__Target *target, struct error *err)
{
    Bus__Owner next = *journey->title.owner;
    copy_fence(journey, next.move->from_host, target);
    for (size_t i = 0; i < next.move->n_refusers; i++)
        copy_fence(journey, next.move->refusers[i], target);
    next.move = NULL;
    return swapped(title_swap(&journey->title, &next, NULL, err));
}

static int step_take(struct journey *journey, const char *sandbox_id, struct error *err)
{
    const struct title *title = &journey->title;
    int r = title_read(journey->failover->bus, sandbox_id, &journey->title, err);
    if (r < 0)
        return r;
    const Bus__Move *move = title->owner->move;
    bool is_at_origin = !move || move->stage == BUS__MOVE__STAGE__LEAVING;
    /* Another scheduler may have called the move off, having failed to reach the worker that then released it to us. */
    bool is_abandoned = !move && journey->released_generation == title->owner->generation;
    if ((is_at_origin && title->is_host_lost) || is_abandoned) {
        Bus__Move away = move_away(title);
        return step_onward(journey, &away, NULL, err);
    }
    if (!move)
        return STEP_REST;

    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    r = bucket_get(title->bus, BUCKET_SANDBOXES, title->id.text, &bus__sandbox__descriptor, &record, NULL, err);
    if (r < 0)
        return r;
    Bus__Target target = target_of(title, record);
    if (is_at_origin)
        return step_leave(journey, &target, err);
    return move->stage == BUS__MOVE__STAGE__ARRIVING ? step_arrive(journey, &target, err)
                                                     : step_settle(journey, &target, err);
}

void move_drive(void *failover, const char *sandbox_id)
{
    struct journey journey = { .failover = failover };
    struct error err = { 0 };
    int r = STEP_AGAIN;
    for (unsigned steps = 0; r == STEP_AGAIN && steps < STEPS_MAX; steps++) {
        r = step_take(&journey, sandbox_id, &err);
        title_clear(&journey.title);
    }
    if (r < 0 && r != -ENOENT)
        log_warn("cannot go on moving %s, and will try again: %s", sandbox_id, err.message);
}
