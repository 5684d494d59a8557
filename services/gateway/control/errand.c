#include "services/gateway/control/errand.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#define ANSWER_MS 30000
#define SILENCE_FIRST_MS 3000
#define PAUSE_MS 100

struct trip {
    struct control *control;
    struct errand errand;
    struct subject subject;
    ProtobufCMessage *request;
    struct deadline patience;
    /* On a cluster the broker that took the request may have died, and the others have no cause to say so. */
    struct deadline last_repeat;
    unsigned silence_ms;
    struct bus_pending *pending;
};

static void trip_end(struct trip *trip, const void *reply, const struct error *failure)
{
    bus_pending_freep(&trip->pending);
    trip->errand.done(trip->errand.context, reply, failure);
    message_free(trip->request);
    free(trip);
}

static void trip_wait(struct trip *trip, int fd, unsigned timeout_ms, event_callback_fn next)
{
    struct timeval timeout = timeval_of_ms(timeout_ms);
    if (event_base_once(trip->control->events, fd, fd < 0 ? EV_TIMEOUT : EV_READ, next, trip, &timeout) < 0)
        trip_end(trip, NULL, &(struct error){ ERROR_INTERNAL, "out of memory" });
}

static void trip_send(evutil_socket_t fd, short what, void *argument);

static void on_outcome(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct trip *trip = argument;
    struct error err = { 0 };
    CLEANUP(message_freep) void *reply = NULL;
    int r = bus_pending_take(trip->pending, trip->errand.reply_type, &reply, &err);
    bus_pending_freep(&trip->pending);
    if (r == -EINPROGRESS)
        error_format(&err, ERROR_TIMEOUT, 0, "%s did not answer in time", trip->subject.text);
    bool repeats = (r == -EINPROGRESS || r == -EAGAIN) && !deadline_passed(trip->last_repeat);
    if (repeats) {
        trip->patience = deadline_in(trip->errand.absence_ms);
        trip->silence_ms *= r == -EINPROGRESS ? 2 : 1;
    }
    if (repeats || ((r == -EAGAIN || r == -ENOTCONN) && !deadline_passed(trip->patience)))
        trip_wait(trip, -1, PAUSE_MS, trip_send);
    else
        trip_end(trip, reply, r < 0 ? &err : NULL);
}

static void trip_send(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct trip *trip = argument;
    struct error err = { 0 };
    if (bus_send(trip->control->service->bus, trip->subject.text, trip->request, &trip->pending, &err) < 0)
        trip_end(trip, NULL, &err);
    else
        trip_wait(trip, bus_pending_fd(trip->pending), trip->silence_ms, on_outcome);
}

void errand_run(struct control *control, const struct errand *errand)
{
    struct trip *trip = calloc(1, sizeof(*trip));
    if (!trip || (errand->request && !(trip->request = message_copy(errand->request)))) {
        free(trip);
        errand->done(errand->context, NULL, &(struct error){ ERROR_INTERNAL, "out of memory" });
        return;
    }
    trip->control = control;
    trip->errand = *errand;
    trip->patience = deadline_in(errand->absence_ms);
    bool has_several = bus_is_cluster(control->service->bus) && text_after(errand->subject, SUBJECT_BROKER ".");
    trip->last_repeat = deadline_in(has_several ? ANSWER_MS : 0);
    trip->silence_ms = has_several ? SILENCE_FIRST_MS : ANSWER_MS;
    text_copy(trip->subject.text, sizeof(trip->subject.text), errand->subject);
    trip_send(-1, 0, trip);
}
