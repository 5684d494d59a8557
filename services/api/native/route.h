/* The native API's routes, and the matching of a request to one. */
#pragma once

#include "lib/error.h"

#include <stdbool.h>
#include <stddef.h>

struct request;

enum route_auth {
    AUTH_TENANT,  /* An API key with the role of a member, or more. */
    AUTH_NONE,    /* Anyone. */
    AUTH_SESSION, /* The data plane: the handler checks the credential, and errors are nested. */
    AUTH_VIEWER,  /* A key with that role, or more. */
    AUTH_ADMIN,
    AUTH_OPERATOR,
};

/* What a duplicate of a request with an Idempotency-Key gets. A handler always takes new IDs from request->claim. */
enum route_replay {
    REPLAY_NONE,      /* The header is ignored. */
    REPLAY_OPERATION, /* The handler runs again, and finds the first operation. */
    REPLAY_SESSION,   /* The handler runs again, for a new token; once the sandbox is gone, the first reply. */
    REPLAY_RESULT,    /* The first reply. Until there is one, the handler runs again. */
    REPLAY_FILE,      /* The same for 60 s, after which it acts again. */
};

#define ROUTE_JSON_BYTES ((size_t)2 * 1024 * 1024)

struct route {
    const char *method; /* "*" for any. */
    /* {name} matches up to the next '/' or ':'. A last {name...} matches all the rest, even none. */
    const char *path;
    int (*handle)(struct request *request, struct error *err);
    enum route_auth auth;
    enum route_replay replay;
    /* If set, the body is read as a JSON object of at most this size before the handler runs; an empty body is {}.
     * Otherwise the handler runs when the head has arrived, and may call http_receive(). */
    size_t json_max_bytes;
    /* The handler calls replay_stake() with what it has parsed, so that all spellings of a request are the same. */
    bool stakes_itself;
};

extern const struct route native_routes[];
extern const size_t native_route_count;

#define ROUTE_PARAMS_MAX 3

struct route_match {
    const struct route *route;
    size_t param_count;
    /* They point into the route's pattern and the request's path. */
    struct route_param {
        const char *name, *value;
        size_t name_size, value_size;
    } params[ROUTE_PARAMS_MAX];
    char allowed[64]; /* After a 405, the methods that the path has. */
};

/* /api/v1 stands for /v1: this gives the path without that /api. */
const char *route_plain_path(const char *path);

/* `path` is as it was sent. Fails with 404, 405, or 400 for an unknown `:action`. */
int route_find(const char *method, const char *path, struct route_match *out, struct error *err);
