#include "services/gateway/control/station.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "services/gateway/control/calls.h"
#include "services/gateway/control/errand.h"
#include "services/gateway/control/ownership.h"

#include <string.h>
#include <sys/socket.h>

#define REST_MS 500
#define NOTICE_MS 10000
#define CALL_MAX_BYTES ((size_t)80 * 1024)
#define CALLS_IN_TURN 16
/* More than a socket's buffer holds. */
#define CALLS_IN_DRAIN 4096

struct notice {
    STAILQ_ENTRY(notice) entry;
    void (*done)(void *context);
    void *context;
};

struct ticket ticket_of(const struct station *station)
{
    return (struct ticket){ station->control, station->slot, station->serial };
}

struct station *ticket_redeem(struct ticket ticket)
{
    struct station *station = ticket.control->stations[ticket.slot];
    return station && station->serial == ticket.serial ? station : NULL;
}

static void timer_set(struct station *station, unsigned ms)
{
    struct timeval wait = timeval_of_ms(ms);
    evtimer_add(station->timer, &wait);
}

static void notice_finish(struct station *station)
{
    CLEANUP(freep) struct notice *notice = STAILQ_FIRST(&station->notices);
    STAILQ_REMOVE_HEAD(&station->notices, entry);
    if (notice->done)
        notice->done(notice->context);
}

static Bus__Counters counters_sum(const struct station *station)
{
    Bus__Counters sum = station->past;
    sum.tcp_denied += station->current.tcp_denied;
    sum.tcp_total += station->current.tcp_total;
    sum.bytes_forwarded += station->current.bytes_forwarded;
    return sum;
}

/* The next packet starts another, after a rest, so that a proxy that keeps failing does not spin. */
static void proxy_stop(struct station *station, const char *why)
{
    if (station->proxy_fd < 0)
        return;
    if (why)
        log_warn("stopping the proxy of %s: %s", station->binding->sandbox_id, why);
    event_freep(&station->proxy_event);
    closep(&station->proxy_fd);
    control_order(station->control, ORDER_STOP_PROXY, station->slot, NULL);
    station->serial = ++station->control->last_serial;
    station->calls_open = 0;
    station->past = counters_sum(station);
    bus__counters__init(&station->current);
    timer_set(station, REST_MS);
    while (!STAILQ_EMPTY(&station->notices))
        notice_finish(station);
}

void station_cut_off(struct station *station)
{
    if (station)
        proxy_stop(station, NULL);
}

static void proxy_send(struct station *station, const Proxy__ToProxy *message, const struct fd_list *fds)
{
    int r = packet_send_message(station->proxy_fd, &message->base, fds, MSG_DONTWAIT);
    if (r < 0)
        proxy_stop(station, r == -EAGAIN ? "it does not read its answers" : strerror(-r));
}

static void notice_send(struct station *station, bool has_binding, const struct fd_list *fds,
                        void (*done)(void *context), void *context)
{
    struct notice *notice = station->proxy_fd >= 0 ? malloc(sizeof(*notice)) : NULL;
    if (!notice) {
        proxy_stop(station, "out of memory");
        if (done)
            done(context);
        return;
    }
    *notice = (struct notice){ .done = done, .context = context };
    if (STAILQ_EMPTY(&station->notices))
        timer_set(station, NOTICE_MS);
    STAILQ_INSERT_TAIL(&station->notices, notice, entry);

    Proxy__Notice content = PROXY__NOTICE__INIT;
    content.binding = has_binding ? station->binding : NULL;
    content.max_connections = (uint32_t)station->control->settings->max_connections;
    Proxy__ToProxy message = PROXY__TO_PROXY__INIT;
    message.what_case = PROXY__TO_PROXY__WHAT_NOTICE;
    message.notice = &content;
    proxy_send(station, &message, fds);
}

void station_notify(struct station *station, bool has_new_binding, void (*done)(void *context), void *context)
{
    notice_send(station, has_new_binding, NULL, done, context);
}

static int notice_answered(struct station *station, const Bus__Counters *counters)
{
    if (STAILQ_EMPTY(&station->notices))
        return -EPROTO;
    station->current.tcp_denied = counters->tcp_denied;
    station->current.tcp_total = counters->tcp_total;
    station->current.tcp_active = counters->tcp_active;
    station->current.bytes_forwarded = counters->bytes_forwarded;
    notice_finish(station);
    if (STAILQ_EMPTY(&station->notices))
        evtimer_del(station->timer);
    return 0;
}

static void calls_read(struct station *station, int most)
{
    for (int turn = 0; turn < most && station->proxy_fd >= 0; turn++) {
        CLEANUP(message_freep) Proxy__ToControl *message = NULL;
        int r =
            packet_receive_message(station->proxy_fd, &proxy__to_control__descriptor, CALL_MAX_BYTES, &message, NULL);
        if (r == -EAGAIN)
            return;
        if (r == 0)
            r = message->what_case == PROXY__TO_CONTROL__WHAT_COUNTERS ? notice_answered(station, message->counters)
                                                                       : call_handle(station, message);
        if (r < 0)
            proxy_stop(station, strerror(-r));
    }
}

static void on_proxy(evutil_socket_t fd, short what, void *station)
{
    (void)fd, (void)what;
    calls_read(station, CALLS_IN_TURN);
}

void station_drain(struct station *station)
{
    calls_read(station, CALLS_IN_DRAIN);
}

void station_answer(struct ticket ticket, uint64_t call, Proxy__Answer *answer, int fd)
{
    CLEANUP(fd_list_close) struct fd_list fds = { fd >= 0, { fd } };
    struct station *station = ticket_redeem(ticket);
    if (!station)
        return;
    station->calls_open--;
    Proxy__ToProxy message = PROXY__TO_PROXY__INIT;
    message.call = call;
    message.what_case = PROXY__TO_PROXY__WHAT_ANSWER;
    message.answer = answer;
    proxy_send(station, &message, &fds);
}

static void proxy_start(struct station *station)
{
    struct control *control = station->control;
    CLEANUP(fd_list_close) struct fd_list given = { 0 };
    if (!station->journal)
        station->journal = journal_new(control, station->binding->sandbox_id);
    int64_t r = station->journal ? control_order(control, ORDER_START_PROXY, station->slot, &given) : -ENOMEM;
    if (r < 0) {
        log_error("cannot start the proxy of %s: %s", station->binding->sandbox_id, strerror((int)-r));
        timer_set(station, REST_MS);
        return;
    }
    station->proxy_fd = take_fd(&given.fds[0]);
    station->proxy_event = event_new(control->events, station->proxy_fd, EV_READ | EV_PERSIST, on_proxy, station);
    if (!station->proxy_event || event_add(station->proxy_event, NULL) < 0) {
        proxy_stop(station, "out of memory");
        return;
    }
    struct fd_list lent = station->listeners;
    lent.fds[lent.count++] = control->anchors_fd;
    notice_send(station, true, &lent, NULL, NULL);
}

int station_bind(struct station *station, const Bus__Binding *binding)
{
    if (station->binding && station->binding->revision > binding->revision)
        return 0;
    Bus__Binding *copy = message_copy(&binding->base);
    if (!copy)
        return -ENOMEM;
    /* The proxy judges open connections by the policy, but knows nothing of these ranges. */
    if (station->binding && strcmp(station->binding->allow_private, binding->allow_private) != 0)
        station_cut_off(station);
    message_free(station->binding);
    station->binding = copy;
    return 0;
}

static void binding_fetch(struct station *station, void (*done)(void *, const void *, const struct error *))
{
    struct ticket *ticket = malloc(sizeof(*ticket));
    if (!ticket) {
        proxy_stop(station, "out of memory");
        timer_set(station, REST_MS);
        return;
    }
    *ticket = ticket_of(station);
    Bus__SlotRequest request = BUS__SLOT_REQUEST__INIT;
    request.slot = station->slot;
    struct subject subject = subject_of_worker(station->control->service->host_name, "binding");
    errand_run(station->control, &(struct errand){ subject.text, &request.base, &bus__binding__descriptor,
                                                   BUS_ABSENCE_MS, done, ticket });
}

static void on_ownership(struct station *station, bool is_ours)
{
    if (is_ours)
        proxy_start(station);
    else
        timer_set(station, REST_MS);
}

static void on_first_binding(void *context, const void *binding, const struct error *failure)
{
    CLEANUP(freep) struct ticket *ticket = context;
    struct station *station = ticket_redeem(*ticket);
    if (!station)
        return;
    if (failure || station_bind(station, binding) < 0)
        timer_set(station, REST_MS);
    else
        ownership_confirm(station, on_ownership);
}

static void on_later_binding(void *context, const void *binding, const struct error *failure)
{
    CLEANUP(freep) struct ticket *ticket = context;
    struct station *station = ticket_redeem(*ticket);
    /* A worker that is away has changed nothing, and asks for this again when it is back. */
    if (!station || (failure && failure->kind == ERROR_UNAVAILABLE))
        return;
    if (failure || station_bind(station, binding) < 0)
        proxy_stop(station, failure ? failure->message : "out of memory");
    else
        station_notify(station, true, NULL, NULL);
}

void station_refresh(struct station *station)
{
    if (station->proxy_fd >= 0)
        binding_fetch(station, on_later_binding);
}

static void on_first_packet(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct station *station = argument;
    for (size_t i = 0; i < LISTENER_COUNT; i++)
        event_del(station->alarms[i]);
    binding_fetch(station, on_first_binding);
}

static void on_timer(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct station *station = argument;
    if (station->proxy_fd >= 0) {
        proxy_stop(station, "it does not answer");
        return;
    }
    for (size_t i = 0; i < LISTENER_COUNT; i++)
        event_add(station->alarms[i], NULL);
}

static void station_freep(struct station **pointer)
{
    struct station *station = TAKE(*pointer);
    if (!station)
        return;
    proxy_stop(station, NULL);
    journal_close(station->journal);
    for (size_t i = 0; i < LISTENER_COUNT; i++)
        event_freep(&station->alarms[i]);
    event_freep(&station->timer);
    fd_list_close(&station->listeners);
    message_free(station->binding);
    free(station);
}

void station_detach(struct station *station)
{
    if (station)
        station_freep(&station->control->stations[station->slot]);
}

int station_attach(struct control *control, uint32_t slot, struct error *err)
{
    station_detach(control->stations[slot]);
    CLEANUP(station_freep) struct station *station = malloc(sizeof(*station));
    if (!station)
        return error_no_memory(err);
    *station = (struct station){
        .control = control,
        .slot = slot,
        .serial = ++control->last_serial,
        .timer = evtimer_new(control->events, on_timer, station),
        .past = BUS__COUNTERS__INIT,
        .current = BUS__COUNTERS__INIT,
        .proxy_fd = -1,
    };
    STAILQ_INIT(&station->notices);

    int64_t r = control_order(control, ORDER_ATTACH, slot, &station->listeners);
    if (r < 0)
        return error_errno(err, (int)r, "cannot give slot %u its nftables rules and sockets", slot);
    for (size_t i = 0; i < LISTENER_COUNT; i++) {
        station->alarms[i] = event_new(control->events, station->listeners.fds[i], EV_READ, on_first_packet, station);
        if (!station->timer || !station->alarms[i] || event_add(station->alarms[i], NULL) < 0)
            return error_no_memory(err);
    }
    control->stations[slot] = TAKE(station);
    return 0;
}

Bus__Counters station_counters(struct station *station)
{
    Bus__Counters counters = counters_sum(station);
    int64_t refused = control_order(station->control, ORDER_COUNT, station->slot, NULL);
    counters.tcp_active = station->current.tcp_active;
    counters.packets_refused = refused > 0 ? (uint64_t)refused : 0;
    return counters;
}
