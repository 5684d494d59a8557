/* What control holds for one slot: its listeners and, from the guest's first packet on, its binding and proxy. */
#pragma once

#include "proto/proxy.pb-c.h"
#include "services/gateway/control/journal.h"

#include <sys/queue.h>

struct station {
    struct control *control;
    uint32_t slot;
    uint64_t serial; /* New with each attachment and each proxy. */
    struct fd_list listeners;
    struct event *alarms[LISTENER_COUNT]; /* Armed while there is no proxy. */
    struct event *timer;                  /* A pause before arming them again, or the proxy's time to answer. */
    Bus__Binding *binding;
    struct journal *journal;
    Bus__Counters past; /* Of proxies that have ended. */
    Bus__Counters current;

    int proxy_fd; /* -1 without one. */
    struct event *proxy_event;
    size_t calls_open;
    STAILQ_HEAD(, notice) notices; /* Those that the proxy has yet to answer, in order. */
};

/* Finds a station again later, if it is still the same. */
struct ticket {
    struct control *control;
    uint32_t slot;
    uint64_t serial;
};

struct ticket ticket_of(const struct station *station);
struct station *ticket_redeem(struct ticket ticket);

int station_attach(struct control *control, uint32_t slot, struct error *err);
void station_detach(struct station *station);

/* Ends its proxy, and so every connection. The station may be NULL. */
void station_cut_off(struct station *station);

/* Takes a copy, unless it has a later one. Returns 0 or -ENOMEM. */
int station_bind(struct station *station, const Bus__Binding *binding);

/* Asks the worker for the binding again. */
void station_refresh(struct station *station);

/* Calls `done` once the proxy, if any, obeys the binding and has reported all that happened before; or has been
 * killed for not doing so. */
void station_notify(struct station *station, bool has_new_binding, void (*done)(void *context), void *context);

Bus__Counters station_counters(struct station *station);

/* Handles all that the proxy has sent so far. */
void station_drain(struct station *station);

/* Answers a call, and closes `fd`, which may be -1. */
void station_answer(struct ticket ticket, uint64_t call, Proxy__Answer *answer, int fd);
