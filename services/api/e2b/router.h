/* E2B's dialect: its control plane, what its daemon "envd" serves in a sandbox, and a sandbox's ports. */
#pragma once

#include "services/api/core/core.h"
#include "services/api/http/http.h"

struct e2b_dialect {
    struct core *core;
    const char *sandbox_domain; /* "" to follow each request's Host. */
};

/* Whether the request is this dialect's. All that is addressed to a sandbox is, whatever its path, so that no route of
 * the API is ever served from the origin of a guest's pages. */
bool e2b_claims(const struct http_exchange *http);

int e2b_handle(const struct e2b_dialect *dialect, struct http_exchange *http, struct error *err);
