/* Serves the web console, which is one page that is built into the executable. See docs/console.md. */
#pragma once

#include "services/api/http/http.h"

bool console_claims(const struct http_exchange *http);
int console_handle(struct http_exchange *http, struct error *err);
