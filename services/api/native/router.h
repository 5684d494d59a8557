/* Takes an HTTP exchange to its native handler, and a handler's error back to the client. */
#pragma once

#include "services/api/http/http.h"

/* The server's handler. `core` is the struct core. */
int router_handle(void *core, struct http_exchange *http, struct error *err);
