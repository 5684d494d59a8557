/* Serves a request, already admitted, from a port in a guest. Its path has "/proxy" where the guest's own begins. */
#pragma once

#include "services/api/core/tunnel.h"
#include "services/api/native/request.h"

struct proxy_target {
    struct guest_ref guest;
    struct tunnel_options tunnel;
};

/* Passes the request on as HTTP, a WebSocket's upgrade too. */
int proxy_http(struct request *request, const struct proxy_target *target, struct error *err);

/* Answers a WebSocket's upgrade, and carries the port's raw bytes in it. */
int proxy_tcp(struct request *request, const struct proxy_target *target, struct error *err);
