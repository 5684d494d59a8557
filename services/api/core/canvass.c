#include "services/api/core/canvass.h"

#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "lib/workqueue.h"
#include "services/api/core/fleet.h"

#define THREADS_MAX 32

struct round {
    struct core *core;
    const struct canvass *canvass;
    struct deadline deadline;
    const char *request_id;
    pthread_mutex_t lock;
    int result;
};

struct call {
    struct round *round;
    char host[NAME_SIZE];
    bool is_lost;
};

static int call_add(void *calls, const void *record)
{
    const Bus__Host *host = record;
    struct call call = { .is_lost = host->is_lost };
    (void)text_copy(call.host, sizeof(call.host), host->name);
    return name_is_valid(host->name) && buffer_append(calls, &call, sizeof(call)) < 0 ? -ENOMEM : 1;
}

static void call_run(void *argument)
{
    const struct call *call = argument;
    struct round *round = call->round;
    const struct canvass *canvass = round->canvass;
    CLEANUP(message_freep) void *reply = NULL;
    struct error failure = { 0 };
    log_set_request(round->request_id);
    int r = call->is_lost ? error_refuse(&failure, ERROR_UNAVAILABLE, "it is lost")
                          : bus_call(round->core->bus, subject_of_worker(call->host, canvass->method).text,
                                     canvass->request, canvass->reply_type, &reply, round->deadline, &failure);
    LOCK_SCOPE(&round->lock);
    if (round->result == 0)
        round->result = canvass->hear(canvass->context, call->host, reply, r < 0 ? &failure : NULL);
}

int canvass_run(struct core *core, const struct canvass *canvass, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer list = { 0 };
    int r = fleet_visit(core, call_add, &list, err);
    if (r < 0)
        return r;
    struct call *calls = (struct call *)list.data;
    size_t count = list.size / sizeof(*calls);
    struct round round = { core, canvass, deadline_in(CORE_CALL_MS), log_get_request(), PTHREAD_MUTEX_INITIALIZER };
    struct workqueue *threads = workqueue_new(THREADS_MAX, count);
    r = threads ? 0 : -ENOMEM;
    for (size_t i = 0; r == 0 && i < count; i++) {
        calls[i].round = &round;
        r = workqueue_submit(threads, call_run, &calls[i]);
    }
    workqueue_free(threads);
    return r < 0 || round.result < 0 ? error_no_memory(err) : 0;
}
