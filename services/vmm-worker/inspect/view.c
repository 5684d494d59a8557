/* The thread that opens a view stays with it, and stops its helper in the end. */
#include "services/vmm-worker/inspect/view.h"
#include "services/vmm-worker/channel/answer.h"

#include "lib/cleanup.h"
#include "lib/helper_link.h"
#include "proto/inspect.pb-c.h"
#include "services/vmm-worker/inspect/inspect.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/snapshot/pin.h"

#include <string.h>
#include <sys/queue.h>

#define UNUSED_MAX_MS 120000

struct view {
    struct views *views;
    const Bus__ViewRequest *request;
    struct helper *helper;
    struct deadline unused_at;
    bool is_over;
    LIST_ENTRY(view) link;
};

struct views {
    pthread_mutex_t lock; /* Never held across I/O: calls are relayed on the bus's thread. */
    pthread_cond_t changed;
    LIST_HEAD(, view) open;
};

struct views *views_new(void)
{
    struct views *views = malloc(sizeof(*views));
    if (views)
        *views = (struct views){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
    return views;
}

static bool is_named(const struct view *view, const Bus__Target *target, uint64_t id)
{
    const Bus__ViewRequest *own = view->request;
    return target && own->id == id && strcmp(own->target->tenant, target->tenant) == 0 &&
           strcmp(own->target->sandbox_id, target->sandbox_id) == 0;
}

/* After a repeated open there are two. The first serves, since the file may be open there, until both are closed. */
static struct view *find(struct views *views, const Bus__Target *target, uint64_t id)
{
    struct view *view, *oldest = NULL;
    LIST_FOREACH (view, &views->open, link)
        if (!view->is_over && is_named(view, target, id))
            oldest = view;
    return oldest;
}

static void on_helper_ended(void *context)
{
    struct view *view = context;
    LOCK_SCOPE(&view->views->lock);
    view->is_over = true;
    pthread_cond_broadcast(&view->views->changed);
}

static int enter(struct helper *helper, struct error *err)
{
    Helper__Call call = HELPER__CALL__INIT;
    call.call_case = HELPER__CALL__CALL_ENTER;
    call.enter = &(Helper__Enter)HELPER__ENTER__INIT;
    struct deadline deadline = deadline_in(COMPARISON_MAX_MS);
    int r = helper_mount(helper, 0, deadline, err);
    return r < 0 ? r : helper_ask(helper, &call, NULL, deadline, err);
}

static void list(struct view *view)
{
    LOCK_SCOPE(&view->views->lock);
    view->unused_at = deadline_in(UNUSED_MAX_MS);
    LIST_INSERT_HEAD(&view->views->open, view, link);
}

static void unlist_when_over(struct view *view)
{
    LOCK_SCOPE(&view->views->lock);
    for (;;) {
        struct deadline end = deadline_earlier(view->unused_at, helper_end(view->helper));
        if (view->is_over || deadline_passed(end))
            break;
        deadline_cond_wait(end, &view->views->changed, &view->views->lock);
    }
    LIST_REMOVE(view, link);
}

static int reserve(struct worker *worker, struct view *view, struct helper **out, struct error *err)
{
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = NULL;
    int r = registry_find_target(worker->registry, view->request->target, &sandbox, err);
    if (r < 0)
        return r;
    return helper_reserve(worker->helpers, (struct helper_order){ sandbox->tenant, on_helper_ended, view }, out, err);
}

int rpc_view_open(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct worker *worker = context;
    const Bus__ViewRequest *request = message;
    struct view view = { .views = worker->views, .request = request };
    CLEANUP(pin_release) struct pin pin = { 0 };
    CLEANUP(helper_stopp) struct helper *helper = NULL;
    int r = reserve(worker, &view, &helper, err);
    if (r == 0)
        r = pin_disk(worker, request->target, request->snapshot, deadline_in(HELPER_WAIT_MS), &pin, err);
    if (r == 0)
        r = helper_boot(helper, &(struct helper_drive){ pin.volume, VOLUME_DISK_FILE }, 1, err);
    if (r < 0)
        return r;
    r = enter(helper, err);
    if (r < 0)
        return error_wrap(err, r, "cannot read %s", pin.snapshot_id);

    view.helper = helper;
    list(&view);
    bus_reply(caller, NULL);
    unlist_when_over(&view);
    return 0;
}

static int relay(struct views *views, const Bus__GuestRequest *request, struct bus_caller *held, struct error *err)
{
    struct channel_call call = {
        .message = { request->message.data, request->message.len },
        .deadline = deadline_in(request->timeout_ms),
        .done = answer_bus_caller,
        .context = held,
    };
    LOCK_SCOPE(&views->lock);
    struct view *view = find(views, request->target, request->view);
    if (!view)
        return error_refuse(err, ERROR_UNAVAILABLE, "the helper VM that was reading the snapshot has ended");
    view->unused_at = deadline_in(UNUSED_MAX_MS);
    return helper_relay(view->helper, &call, err);
}

int rpc_view_call(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct worker *worker = context;
    struct bus_caller *held = malloc(sizeof(*held));
    if (!held)
        return error_no_memory(err);
    *held = *caller;
    int r = relay(worker->views, message, held, err);
    if (r < 0)
        free(held);
    return r;
}

int rpc_view_close(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    (void)err;
    struct views *views = ((struct worker *)context)->views;
    const Bus__ViewRequest *request = message;
    LOCK_SCOPE(&views->lock);
    for (struct view *view; (view = find(views, request->target, request->id));)
        view->is_over = true;
    pthread_cond_broadcast(&views->changed);
    bus_reply(caller, NULL);
    return 0;
}
