/* A native request, as its handler sees it. A handler replies and returns 0, or returns an error, which the router
 * turns into the reply. The request and its arena last until the exchange ends, through any stream or upgrade. */
#pragma once

#include "services/api/core/keyring.h"
#include "services/api/core/operation.h"
#include "services/api/core/session.h"
#include "services/api/http/http.h"
#include "services/api/json/arena.h"
#include "services/api/native/route.h"

#include <jansson.h>

struct request {
    struct http_exchange *http;
    struct core *core;
    struct route_match match;
    struct tenant_id tenant; /* These two are the API key's. */
    enum role role;
    json_t *body; /* An object, for a route that takes JSON. */
    struct claim claim;
    struct arena arena;
};

/* The path's parameter of that name, not decoded. It is "" if memory runs out. */
const char *request_param(struct request *request, const char *name);

/* The bearer token, or NULL. */
const char *request_bearer(const struct request *request);

/* Lets an operator act for the tenant that ?tenant= names: it replaces request->tenant. */
int request_take_tenant(struct request *request, struct error *err);

/* Query parameters. One that is absent leaves `out` as it was. */
int request_query_flag(const struct request *request, const char *name, bool *out, struct error *err);
int request_query_number(const struct request *request, const char *name, uint64_t max, uint64_t *out,
                         struct error *err);

/* RFC 3339, or a date, which starts at midnight UTC. */
int request_query_time(const struct request *request, const char *name, uint64_t *out_ms, struct error *err);

/* An ID that the client chose: 16 hex digits, not all 0. */
int request_query_id(const struct request *request, const char *name, uint64_t *out, struct error *err);

/* SSE_NO_ID without the header. */
int request_last_event_id(const struct request *request, int64_t *out, struct error *err);

int request_sandbox_id(struct request *request, struct sandbox_id *out, struct error *err);

/* These find the tenant's sandbox that {sandbox_id} names. The guest's calls end if the client hangs up. */
int request_sandbox(struct request *request, struct sandbox_ref *out, struct error *err);
int request_guest(struct request *request, struct guest_ref *out, struct error *err);

/* A caller that waits. */
struct operation_caller request_caller(const struct request *request);

/* Reads the tenant's operation that {operation_id} names. */
int request_operation(struct request *request, Bus__Operation **out, struct error *err);

/* Parses the parameter `name` as a session's or a process's ID. */
int request_session_id(struct request *request, const char *name, struct session_id *out, struct error *err);

/* request_guest(), and the ID in {process_id}. */
int request_process(struct request *request, struct guest_ref *guest, struct session_id *id, struct error *err);

/* Attaches to {session_id} with the credential, which may be NULL. Its calls end if the client hangs up. */
int request_attach(struct request *request, const char *credential, struct attachment *out, struct error *err);

/* The 400 for a token in the query, which logs and proxies would keep. */
int request_refuse_query_token(const struct request *request, struct error *err);

/* Takes the reference to `body`, which is NULL if memory ran out. It also settles the request's claim. */
int request_reply(struct request *request, unsigned status, json_t *body, struct error *err);

/* 200 {"ok":true} */
int request_reply_ok(struct request *request, struct error *err);
