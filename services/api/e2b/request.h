/* A request in E2B's dialect, as its handler sees it. A handler replies and returns 0, or returns an error, which the
 * router turns into the reply. The request and its arena last until the exchange ends, through any stream. */
#pragma once

#include "services/api/core/guest.h"
#include "services/api/core/operation.h"
#include "services/api/e2b/address.h"
#include "services/api/http/http.h"
#include "services/api/json/arena.h"

#include <jansson.h>

/* What clients are told of the guest's daemon: the first of E2B's versions that has all that is served here. */
#define E2B_ENVD_VERSION "0.6.4"

#define E2B_PARAMS_MAX 2

struct e2b_request {
    struct http_exchange *http;
    struct core *core;
    const char *sandbox_domain;         /* api.sandbox_domain */
    const char *params[E2B_PARAMS_MAX]; /* What the route's stars stand for, decoded. */
    json_t *body;                       /* An object, for a route that takes JSON. */
    struct claim claim;
    struct arena arena;

    struct tenant_id tenant; /* On the control plane. */

    /* For what is addressed to a sandbox. */
    struct e2b_address address;
    struct guest_ref guest;
    Bus__Sandbox *record; /* Its state may be stale. */
    const char *user;     /* "" for the default. */
};

typedef int e2b_handler(struct e2b_request *request, struct error *err);

/* The tenant's sandbox that the first parameter names. It has no host yet, which directory_read() finds. */
int e2b_request_sandbox(const struct e2b_request *request, struct sandbox_ref *out, struct error *err);

/* That, and its record from the leader. One that is being deleted is not found. */
int e2b_request_record(const struct e2b_request *request, struct sandbox_ref *sandbox, Bus__Sandbox **out,
                       struct error *err);

/* Every call of this dialect waits for its operation. */
struct operation_caller e2b_request_caller(const struct e2b_request *request);

/* One that is absent leaves `out` as it was. */
int e2b_query_number(const struct e2b_request *request, const char *name, uint64_t max, uint64_t *out,
                     struct error *err);

/* Takes the reference to `body`, which is NULL if memory ran out. */
int e2b_reply(struct e2b_request *request, unsigned status, json_t *body, struct error *err);

/* With no body. */
int e2b_reply_status(struct e2b_request *request, unsigned status, struct error *err);
