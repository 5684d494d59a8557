/* The dialect's routes, and the matching of a request to one. */
#pragma once

#include "services/api/e2b/request.h"

enum e2b_body {
    E2B_BODY_OWN,   /* The handler runs when the head has arrived, and may call http_receive(). */
    E2B_BODY_JSON,  /* It is read as an object before the handler runs. An empty one is {}. */
    E2B_BODY_FRAME, /* The same, in one frame of a Connect stream. */
};

enum e2b_auth {
    E2B_AUTH_MEMBER, /* A key with that role or more; or, in a sandbox, its token. */
    E2B_AUTH_OPEN,   /* Anyone, or the handler checks a signature. */
    E2B_AUTH_VIEWER, /* The reply must hold no sandbox's token. */
    E2B_AUTH_ADMIN,
};

struct e2b_route {
    const char *method; /* "*" for any. */
    const char *path;   /* A * matches one segment. A last + matches any further ones, even none. */
    e2b_handler *handle;
    enum e2b_body body;
    enum e2b_auth auth;
};

/* Each ends with an empty route. The first that matches is taken. */
extern const struct e2b_route e2b_control_routes[];
extern const struct e2b_route e2b_envd_routes[];

/* Whether some route has the path, whatever the method. `path` is as it was sent. */
bool e2b_route_has_path(const struct e2b_route *routes, const char *path);

/* Fails with 404, or 400. The parameters lie in the arena. */
int e2b_route_find(const struct e2b_route *routes, const char *method, const char *path, struct arena *arena,
                   const struct e2b_route **out, const char *params[E2B_PARAMS_MAX], struct error *err);
