#include "services/gateway/control/methods.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "proto/worker.pb-c.h"
#include "services/gateway/control/errand.h"
#include "services/gateway/control/station.h"

#include <poll.h>
#include <sys/eventfd.h>

/* A request, carried from the bus's thread to the loop, where it lives until it is answered. */
struct job {
    struct control *control;
    void (*run)(struct job *job);
    struct bus_caller caller;
    uint32_t slot;
    Bus__Binding *binding;
    Bus__Counters counters;
    uint64_t serial;
};

static void job_end(struct job *job, const ProtobufCMessage *reply, const struct error *failure)
{
    if (failure)
        bus_reply_error(&job->caller, failure);
    else
        bus_reply(&job->caller, reply);
    message_free(job->binding);
    free(job);
}

static struct station *job_station(const struct job *job)
{
    return job->control->stations[job->slot];
}

static void answer_empty(void *job)
{
    job_end(job, NULL, NULL);
}

static void answer_counters(void *context)
{
    struct job *job = context;
    job_end(job, &job->counters.base, NULL);
}

static void run_attach(struct job *job)
{
    struct error err = { 0 };
    job->control->changed_at[job->slot] = ++job->control->last_serial;
    job_end(job, NULL, station_attach(job->control, job->slot, &err) < 0 ? &err : NULL);
}

static void counters_flush(void *context)
{
    struct job *job = context;
    struct station *station = job_station(job);
    if (station)
        job->counters = station_counters(station);
    if (station && station->journal)
        journal_flush(station->journal, answer_counters, job);
    else
        answer_counters(job);
}

static void run_counters(struct job *job)
{
    if (job_station(job))
        station_notify(job_station(job), false, counters_flush, job);
    else
        job_end(job, NULL, &(struct error){ ERROR_NOT_FOUND, "the gateway does not have that slot" });
}

static void run_detach(struct job *job)
{
    struct station *station = job_station(job);
    job->control->changed_at[job->slot] = ++job->control->last_serial;
    if (station)
        station_drain(station);
    counters_flush(job);
    station_detach(station);
}

/* A slot that we do not have is reached by nothing, and its binding is fetched when it is needed. */
static void run_enforce(struct job *job)
{
    struct station *station = job_station(job);
    if (!station)
        answer_empty(job);
    else if (station_bind(station, job->binding) < 0)
        job_end(job, NULL, &(struct error){ ERROR_INTERNAL, "out of memory" });
    else
        station_notify(station, true, answer_empty, job);
}

static void on_slots(void *context, const void *reply, const struct error *failure)
{
    struct job *job = context;
    struct control *control = job->control;
    const Bus__Slots *slots = reply;
    bool exists[SLOTS_MAX] = { false };
    for (size_t i = 0; slots && i < slots->n_slots; i++)
        if (slots->slots[i] < SLOTS_MAX)
            exists[slots->slots[i]] = true;

    for (uint32_t slot = 0; slots && slot < SLOTS_MAX; slot++) {
        struct station *station = control->stations[slot];
        struct error err = { 0 };
        /* What the worker has told us since we asked is newer than the list. */
        if (control->changed_at[slot] > job->serial)
            continue;
        if (station && !exists[slot])
            station_detach(station);
        else if (station)
            station_refresh(station);
        else if (exists[slot] && station_attach(control, slot, &err) < 0)
            log_warn("%s", err.message);
    }
    job_end(job, NULL, failure);
}

static void run_resync(struct job *job)
{
    job->serial = job->control->last_serial;
    struct subject subject = subject_of_worker(job->control->service->host_name, "slots");
    errand_run(job->control,
               &(struct errand){ subject.text, NULL, &bus__slots__descriptor, BUS_ABSENCE_MS, on_slots, job });
}

static void on_job(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct job *job = argument;
    job->run(job);
}

static int job_post(struct control *control, void (*run)(struct job *), const struct bus_caller *caller, uint32_t slot,
                    const Bus__Binding *binding, struct error *err)
{
    if (slot >= SLOTS_MAX)
        return error_refuse(err, ERROR_INVALID, "slots are numbered below %d", SLOTS_MAX);
    struct job *job = malloc(sizeof(*job));
    Bus__Binding *copy = binding ? message_copy(&binding->base) : NULL;
    if (job)
        *job = (struct job){ control, run, *caller, slot, copy, BUS__COUNTERS__INIT };
    if (job && (copy || !binding) && event_base_once(control->events, -1, EV_TIMEOUT, on_job, job, NULL) == 0)
        return 0;
    message_free(copy);
    free(job);
    return error_no_memory(err);
}

static int handle_attach(void *control, const struct bus_caller *caller, const void *request, struct error *err)
{
    return job_post(control, run_attach, caller, ((const Bus__SlotRequest *)request)->slot, NULL, err);
}

static int handle_detach(void *control, const struct bus_caller *caller, const void *request, struct error *err)
{
    return job_post(control, run_detach, caller, ((const Bus__SlotRequest *)request)->slot, NULL, err);
}

static int handle_counters(void *control, const struct bus_caller *caller, const void *request, struct error *err)
{
    return job_post(control, run_counters, caller, ((const Bus__SlotRequest *)request)->slot, NULL, err);
}

static int handle_enforce(void *control, const struct bus_caller *caller, const void *request, struct error *err)
{
    return job_post(control, run_enforce, caller, ((const Bus__Binding *)request)->slot, request, err);
}

static int handle_resync(void *control, const struct bus_caller *caller, const void *request, struct error *err)
{
    (void)request;
    return job_post(control, run_resync, caller, 0, NULL, err);
}

/* If the worker is away, it asks for this itself when it is back. */
static void resync_unasked(void *control)
{
    struct error err = { 0 };
    if (handle_resync(control, &(struct bus_caller){ 0 }, NULL, &err) < 0)
        service_exit(-ENOMEM, &err);
}

int methods_serve(struct control *control, struct error *err)
{
    static const struct bus_method methods[] = {
        { "attach", &bus__slot_request__descriptor, handle_attach, .is_inline = true },
        { "detach", &bus__slot_request__descriptor, handle_detach, .is_inline = true },
        { "counters", &bus__slot_request__descriptor, handle_counters, .is_inline = true },
        { "enforce", &bus__binding__descriptor, handle_enforce, .is_inline = true },
        { "resync", &bus__empty__descriptor, handle_resync, .is_inline = true },
    };
    struct service *service = control->service;
    int r = bus_serve(service->bus, subject_of_gateway(service->host_name, NULL).text, methods, ARRAY_SIZE(methods), 1,
                      control, err);
    if (r < 0)
        return r;
    bus_on_reconnect(service->bus, resync_unasked, control);
    resync_unasked(control);
    return 0;
}

static struct {
    int done_fd;
    size_t owed_count;
} last_flush;

static void on_flushed(void *context)
{
    (void)context;
    if (--last_flush.owed_count == 0)
        eventfd_write(last_flush.done_fd, 1);
}

static void run_flush_all(struct job *job)
{
    last_flush.owed_count = 1;
    for (uint32_t slot = 0; slot < SLOTS_MAX; slot++) {
        struct station *station = job->control->stations[slot];
        if (!station || !station->journal)
            continue;
        station_drain(station);
        last_flush.owed_count++;
        journal_flush(station->journal, on_flushed, NULL);
    }
    on_flushed(NULL);
    answer_empty(job);
}

void methods_flush_all(struct control *control, struct deadline deadline)
{
    last_flush.done_fd = eventfd(0, EFD_CLOEXEC);
    if (last_flush.done_fd >= 0 &&
        job_post(control, run_flush_all, &(struct bus_caller){ 0 }, 0, NULL, &(struct error){ 0 }) == 0)
        deadline_poll(deadline, last_flush.done_fd, POLLIN);
}
