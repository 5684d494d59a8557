/* Looks up IPv4 addresses through c-ares, on the event loop. */
#pragma once

#include "lib/error.h"

#include <event2/event.h>
#include <netinet/in.h>
#include <stdbool.h>

#define ADDRESSES_MAX 16

struct addresses {
    size_t count;
    in_addr_t list[ADDRESSES_MAX];
};

struct resolver;

/* `server` is gateway.resolver. A resolver lasts as long as the process. */
int resolver_open(struct event_base *events, const char *server, struct resolver **out, struct error *err);

/* `done` runs once, perhaps at once. A name that does not exist is ERROR_NOT_FOUND; one with no address of this
 * kind gives none, and no failure. */
typedef void resolver_done_fn(void *context, const struct addresses *found, const struct error *failure);
void resolver_look_up(struct resolver *resolver, const char *name, resolver_done_fn *done, void *context);

/* One look-up with no event loop of the caller's: it waits. */
int resolver_look_up_now(const char *server, const char *name, struct addresses *out, struct error *err);
