/* One connection from the guest, and its way upstream. It goes through stages; each has a step, which does what
 * can be done now and returns whether anything moved. */
#pragma once

#include "services/gateway/proxy/ask.h"
#include "services/gateway/proxy/peer.h"
#include "services/gateway/verdict.h"

enum stage {
    STAGE_ADMIT,     /* admit.c: what is it, and may it pass? */
    STAGE_HANDSHAKE, /* admit.c: ending its TLS. */
    STAGE_HTTP,      /* exchange.c */
    STAGE_RELAY,     /* relay.c */
    STAGE_DNS,       /* dns.c */
    STAGE_LINGER,    /* The last words go out. */
    STAGE_ENDED,
};

enum upstream_state { UPSTREAM_NONE, UPSTREAM_DIALLING, UPSTREAM_HANDSHAKE, UPSTREAM_READY, UPSTREAM_FAILED };

struct upstream {
    enum upstream_state state;
    struct peer peer;
    struct ask ask;
    char name[HOST_NAME_SIZE]; /* What it was dialled by; empty for the guest's own address. */
    in_addr_t address;         /* Once connected. */
    struct error failure;      /* ERROR_FORBIDDEN if control would not dial it. */
};

struct flow {
    LIST_ENTRY(flow) entry;
    struct proxy *proxy;
    enum stage stage;
    struct peer guest;
    struct upstream upstream;
    struct event *timer;
    struct event *waker;
    bool is_late; /* The timer has run out. */

    /* What the guest wants, as last judged. Its address is the one that the guest dialled. */
    struct query query;
    char name[HOST_NAME_SIZE]; /* Backs the query's. */
    bool is_denied;

    bool has_waited;           /* STAGE_ADMIT: for the client to speak first. */
    bool is_unread_tls;        /* STAGE_RELAY: TLS that is passed through. */
    bool is_unclear;           /* STAGE_RELAY: let in for a name that it did not say, and may yet be TLS or HTTP. */
    struct buffer opening;     /* What it has sent so far. */
    struct exchange *exchange; /* STAGE_HTTP, and after a WebSocket's upgrade. */
    struct lookup *lookup;     /* STAGE_DNS */
};

void flow_on_connection(evutil_socket_t listener, short what, void *argument);
void flow_on_dns_connection(evutil_socket_t listener, short what, void *argument);

/* Resets those that the new policy would not have let in. */
void flows_judge_again(struct proxy *proxy);

/* Steps it soon. `flow` is a struct flow. */
void flow_wake(void *flow);

/* 0 stops the timer. */
void flow_set_timer(struct flow *flow, unsigned timeout_ms);

/* These change the stage and return true, for a step to return. */
bool flow_linger(struct flow *flow);
bool flow_abort(struct flow *flow);

/* The name that the guest asked for, or else the address. */
struct host_text {
    char text[HOST_NAME_SIZE];
};
struct host_text flow_host(const struct flow *flow);

/* Writes the query to the audit log. A flow's first denial is its last record. */
void flow_record(struct flow *flow, bool is_allowed, const char *reason);

/* Connects for the query that the verdict allowed, unless the connection that there is will do. */
void upstream_open(struct flow *flow, struct verdict verdict);
bool upstream_step(struct flow *flow);
void upstream_close(struct flow *flow, bool resets);

/* Whether its TLS is to be looked into. `unseen` is the verdict on passing it through. */
bool admit_intercepts(const struct flow *flow, struct verdict unseen);

bool admit_step(struct flow *flow);
bool handshake_step(struct flow *flow);
bool relay_step(struct flow *flow);
