#include "services/vmm-worker/inspect/helper.h"

#include "lib/cleanup.h"
#include "lib/helper_link.h"
#include "services/vmm-worker/channel/own_call.h"
#include "services/vmm-worker/lifecycle/capacity.h"
#include "services/vmm-worker/publish/report.h"

#include <string.h>
#include <sys/queue.h>

#define MEMORY_MIB 256
#define REPORT_WAIT_MS 2000

/* Each that waits holds one of the threads that serve the bus. */
#define WAITING_MAX 32
#define TENANT_WAITING_MAX 16

struct helper {
    struct helpers *helpers;
    struct helper_order order;
    struct channel *channel;
    struct machine *machine;
    struct deadline end;
    bool is_listed;
    bool has_turn;
    bool has_memory;
    atomic_bool is_cut_off;
    LIST_ENTRY(helper) link;
};

struct helpers {
    struct worker *worker;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    LIST_HEAD(, helper) all;
};

struct census {
    size_t count, tenant_count;
};

struct helpers *helpers_new(struct worker *worker)
{
    struct helpers *helpers = malloc(sizeof(*helpers));
    if (helpers)
        *helpers = (struct helpers){ worker, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
    return helpers;
}

void helpers_open(struct helpers *helpers)
{
    LOCK_SCOPE(&helpers->lock);
    pthread_cond_broadcast(&helpers->changed);
}

static void tell_holder(void *context)
{
    const struct helper *helper = context;
    if (helper->order.ended)
        helper->order.ended(helper->order.context);
}

void helpers_drain(struct helpers *helpers)
{
    struct deadline deadline = deadline_in(helpers->worker->settings->step_timeout_ms);
    LOCK_SCOPE(&helpers->lock);
    struct helper *helper;
    LIST_FOREACH (helper, &helpers->all, link) {
        helper->is_cut_off = true;
        channel_disconnect(helper->channel);
        tell_holder(helper);
    }
    pthread_cond_broadcast(&helpers->changed);
    while (!LIST_EMPTY(&helpers->all) && deadline_cond_wait(deadline, &helpers->changed, &helpers->lock) == 0)
        continue;
}

static int refuse_cut_off(struct error *err)
{
    return error_refuse(err, ERROR_UNAVAILABLE, "the host is shutting down");
}

static struct census count_others(const struct helper *helper, bool have_turn)
{
    struct census census = { 0 };
    const struct helper *other;
    LIST_FOREACH (other, &helper->helpers->all, link) {
        if (other == helper || other->has_turn != have_turn)
            continue;
        census.count++;
        census.tenant_count += strcmp(other->order.tenant.text, helper->order.tenant.text) == 0;
    }
    return census;
}

/* A tenant gets half of the helpers, so that one with slow readers holds no other up. */
static bool may_start(const struct helper *helper)
{
    const struct worker *worker = helper->helpers->worker;
    struct census running = count_others(helper, true);
    return worker->is_started && running.count < worker->settings->helpers &&
           running.tenant_count < (worker->settings->helpers + 1) / 2;
}

static int await_turn(struct helper *helper, struct error *err)
{
    struct helpers *helpers = helper->helpers;
    struct deadline deadline = deadline_in(HELPER_WAIT_MS);
    LOCK_SCOPE(&helpers->lock);
    struct census waiting = count_others(helper, false);
    if (!may_start(helper) && (waiting.count >= WAITING_MAX || waiting.tenant_count >= TENANT_WAITING_MAX))
        return error_refuse(err, ERROR_RATE, "at most %d requests of a tenant, and %d in all, may wait for a helper VM",
                            TENANT_WAITING_MAX, WAITING_MAX);
    LIST_INSERT_HEAD(&helpers->all, helper, link);
    helper->is_listed = true;

    while (!helpers->worker->is_evacuating && !may_start(helper))
        if (deadline_cond_wait(deadline, &helpers->changed, &helpers->lock) < 0)
            return error_refuse(err, ERROR_RATE, "no helper VM came free within %d s (worker.helpers)",
                                HELPER_WAIT_MS / 1000);
    if (helpers->worker->is_evacuating)
        return refuse_cut_off(err);
    helper->has_turn = true;
    return 0;
}

static int take_room(struct helper *helper, struct error *err)
{
    struct worker *worker = helper->helpers->worker;
    int r = machines_check_room(worker->machines, err);
    if (r == 0)
        r = capacity_take(worker->capacity, (struct share){ 1, MEMORY_MIB }, err);
    if (r < 0)
        return error_wrap(err, r, "cannot start a helper VM");
    helper->has_memory = true;
    report_changed(worker->report);
    return 0;
}

int helper_reserve(struct helpers *helpers, struct helper_order order, struct helper **out, struct error *err)
{
    CLEANUP(helper_stopp) struct helper *helper = malloc(sizeof(*helper));
    if (!helper)
        return error_no_memory(err);
    *helper = (struct helper){ .helpers = helpers, .order = order, .channel = channel_new() };
    int r = helper->channel ? await_turn(helper, err) : error_no_memory(err);
    if (r == 0)
        r = take_room(helper, err);
    if (r == 0)
        *out = TAKE(helper);
    return r;
}

int helper_boot(struct helper *helper, const struct helper_drive *drives, size_t drive_count, struct error *err)
{
    const struct worker *worker = helper->helpers->worker;
    if (helper->is_cut_off)
        return refuse_cut_off(err);
    channel_on_break(helper->channel, tell_holder, helper);
    int r = machine_boot_helper(worker->machines, drives, drive_count, MEMORY_MIB, helper->channel,
                                deadline_in(worker->settings->step_timeout_ms), &helper->machine, err);
    if (r < 0)
        return helper->is_cut_off ? refuse_cut_off(err) : error_wrap(err, r, "cannot start a helper VM");
    helper->end = deadline_in(worker->settings->helper_timeout_ms);
    return 0;
}

static void unlist(struct helper *helper)
{
    LOCK_SCOPE(&helper->helpers->lock);
    LIST_REMOVE(helper, link);
    pthread_cond_broadcast(&helper->helpers->changed);
}

void helper_stopp(struct helper **pointer)
{
    CLEANUP(freep) struct helper *helper = TAKE(*pointer);
    if (!helper)
        return;
    struct worker *worker = helper->helpers->worker;
    machine_destroy(helper->machine);
    if (helper->has_memory) {
        capacity_give_back(worker->capacity, (struct share){ 1, MEMORY_MIB });
        /* A create that follows a diff on a nearly full host must find the room. */
        report_flush(worker->report, deadline_in(REPORT_WAIT_MS));
    }
    if (helper->is_listed)
        unlist(helper);
    channel_freep(&helper->channel);
}

struct deadline helper_end(const struct helper *helper)
{
    return helper->end;
}

int helper_ask(struct helper *helper, Helper__Call *call, struct buffer *data, struct deadline deadline,
               struct error *err)
{
    if (helper->is_cut_off)
        return refuse_cut_off(err);
    int r = machine_ask_helper(helper->machine, call, data, deadline_earlier(deadline, helper->end), err);
    return r < 0 && helper->is_cut_off ? refuse_cut_off(err) : r;
}

int helper_mount(struct helper *helper, unsigned drive, struct deadline deadline, struct error *err)
{
    Helper__Mount mount = HELPER__MOUNT__INIT;
    mount.drive = drive;
    Helper__Call call = HELPER__CALL__INIT;
    call.call_case = HELPER__CALL__CALL_MOUNT;
    call.mount = &mount;
    return helper_ask(helper, &call, NULL, deadline, err);
}

int helper_relay(struct helper *helper, const struct channel_call *call, struct error *err)
{
    return channel_queue_own(helper->channel, call, err);
}
