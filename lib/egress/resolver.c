#include "lib/egress/resolver.h"

#include "lib/cleanup.h"

#include <ares.h>
#include <sys/queue.h>

#define TRY_MS 1500
#define TRIES 2

struct watched {
    LIST_ENTRY(watched) entry;
    struct event *event;
};

struct resolver {
    struct event_base *events;
    ares_channel channel;
    struct event *timer;
    LIST_HEAD(, watched) sockets;
};

struct search {
    resolver_done_fn *done;
    void *context;
};

static void timer_set(struct resolver *resolver)
{
    struct timeval wait;
    if (ares_timeout(resolver->channel, NULL, &wait))
        event_add(resolver->timer, &wait);
    else
        event_del(resolver->timer);
}

static void on_event(evutil_socket_t fd, short what, void *argument)
{
    struct resolver *resolver = argument;
    ares_process_fd(resolver->channel, what & EV_READ ? fd : ARES_SOCKET_BAD, what & EV_WRITE ? fd : ARES_SOCKET_BAD);
    timer_set(resolver);
}

/* A socket that cannot be watched only makes its queries time out. */
static void on_socket_state(void *argument, ares_socket_t fd, int reads, int writes)
{
    struct resolver *resolver = argument;
    struct watched *old;
    LIST_FOREACH (old, &resolver->sockets, entry)
        if (event_get_fd(old->event) == fd)
            break;
    if (old) {
        LIST_REMOVE(old, entry);
        event_free(old->event);
        free(old);
    }

    CLEANUP(freep) struct watched *watched = reads || writes ? malloc(sizeof(*watched)) : NULL;
    short what = (short)(EV_PERSIST | (reads ? EV_READ : 0) | (writes ? EV_WRITE : 0));
    if (!watched || !(watched->event = event_new(resolver->events, fd, what, on_event, resolver)))
        return;
    event_add(watched->event, NULL);
    struct watched *kept = TAKE(watched);
    LIST_INSERT_HEAD(&resolver->sockets, kept, entry);
}

int resolver_open(struct event_base *events, const char *server, struct resolver **out, struct error *err)
{
    CLEANUP(freep) struct resolver *resolver = calloc(1, sizeof(*resolver));
    if (!resolver || !(resolver->timer = evtimer_new(events, on_event, resolver)))
        return error_no_memory(err);
    resolver->events = events;

    /* No search domains: they would turn an allowed name into one that is not. */
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
        .timeout = TRY_MS,
        .tries = TRIES,
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = resolver,
    };
    int given = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB | ARES_OPT_DOMAINS;
#ifdef ARES_OPT_QUERY_CACHE
    /* Newer releases cache by default. Without it, all behave alike. */
    given |= ARES_OPT_QUERY_CACHE;
#endif
    int status = ares_library_init(ARES_LIB_INIT_ALL);
    if (status == ARES_SUCCESS)
        status = ares_init_options(&resolver->channel, &options, given);
    if (status == ARES_SUCCESS && *server)
        status = ares_set_servers_ports_csv(resolver->channel, server);
    if (status != ARES_SUCCESS)
        return error_set(err, -EINVAL, "cannot set up the resolver: %s", ares_strerror(status));
    *out = TAKE(resolver);
    return 0;
}

static void on_found(void *argument, int status, int timeouts, struct ares_addrinfo *result)
{
    (void)timeouts;
    CLEANUP(freep) struct search *search = argument;
    struct addresses found = { 0 };
    for (const struct ares_addrinfo_node *node = result ? result->nodes : NULL; node && found.count < ADDRESSES_MAX;
         node = node->ai_next)
        if (node->ai_family == AF_INET)
            found.list[found.count++] = ((const struct sockaddr_in *)node->ai_addr)->sin_addr.s_addr;
    if (result)
        ares_freeaddrinfo(result);

    struct error err = { 0 };
    if (status == ARES_ENOTFOUND)
        error_format(&err, ERROR_NOT_FOUND, 0, "there is no such name");
    else
        error_format(&err, ERROR_UNAVAILABLE, 0, "the look-up failed: %s", ares_strerror(status));
    search->done(search->context, &found, status == ARES_SUCCESS || status == ARES_ENODATA ? NULL : &err);
}

void resolver_look_up(struct resolver *resolver, const char *name, resolver_done_fn *done, void *context)
{
    struct search *search = malloc(sizeof(*search));
    if (!search) {
        done(context, &(struct addresses){ 0 }, &(struct error){ ERROR_INTERNAL, "out of memory" });
        return;
    }
    *search = (struct search){ done, context };
    /* Sorting would connect a socket to each address before it has been checked. */
    struct ares_addrinfo_hints hints = { .ai_family = AF_INET, .ai_flags = ARES_AI_NOSORT };
    ares_getaddrinfo(resolver->channel, name, NULL, &hints, on_found, search);
    timer_set(resolver);
}

struct outcome {
    bool has_come;
    int result;
    struct addresses *out;
    struct error *err;
};

static void on_outcome(void *context, const struct addresses *found, const struct error *failure)
{
    struct outcome *outcome = context;
    outcome->has_come = true;
    *outcome->out = *found;
    if (failure)
        outcome->result = error_refuse(outcome->err, failure->kind, "%s", failure->message);
}

int resolver_look_up_now(const char *server, const char *name, struct addresses *out, struct error *err)
{
    struct event_base *events = event_base_new();
    if (!events)
        return error_no_memory(err);
    struct resolver *resolver = NULL;
    struct outcome outcome = { .result = resolver_open(events, server, &resolver, err), .out = out, .err = err };
    if (resolver) {
        resolver_look_up(resolver, name, on_outcome, &outcome);
        while (!outcome.has_come && event_base_loop(events, EVLOOP_ONCE) == 0)
            continue;
        ares_destroy(resolver->channel);
        event_free(resolver->timer);
        free(resolver);
    }
    event_base_free(events);
    return outcome.result;
}
