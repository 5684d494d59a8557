#include "services/api/console/console.h"

#include "lib/cleanup.h"

#include <string.h>

#define PATH "/console/"

static const char page[] =
#include "console-page.inc"
    ;

/* Guests' pages come from this origin too, so 'self' would trust their scripts. Ours are named by their hashes. */
static const char policy[] =
#include "console-hashes.inc"
    "; default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

static const struct {
    const char *name, *value;
} headers[] = {
    { "Content-Security-Policy", policy },
    /* Whoever opens the console gets no handle on its window. */
    { "Cross-Origin-Opener-Policy", "same-origin" },
    { "X-Content-Type-Options", "nosniff" },
    { "Referrer-Policy", "no-referrer" },
    { "Cache-Control", "no-cache" },
};

bool console_claims(const struct http_exchange *http)
{
    bool reads = strcmp(http_method(http), "GET") == 0 || strcmp(http_method(http), "HEAD") == 0;
    return reads && (strcmp(http_path(http), PATH) == 0 || strcmp(http_path(http), "/console") == 0);
}

int console_handle(struct http_exchange *http, struct error *err)
{
    if (strcmp(http_path(http), PATH) != 0) {
        int r = http_reply(http, 308, NULL, "", 0, err);
        return r < 0 ? r : http_add_header(http, "Location", PATH, err);
    }
    int r = http_reply(http, 200, "text/html; charset=utf-8", page, sizeof(page) - 1, err);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(headers); i++)
        r = http_add_header(http, headers[i].name, headers[i].value, err);
    return r;
}
