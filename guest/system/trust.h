/* The sandbox's own certificate authority, which signs for the hosts whose TLS the gateway ends. */
#pragma once

#include "guest/link/call.h"

struct trust_files {
    const char *bundle;    /* The system's authorities and the sandbox's. */
    const char *authority; /* The sandbox's alone. */
};

/* Finds what an earlier boot was told to trust. */
int trust_init(struct error *err);

/* Both are NULL until there is an authority. */
struct trust_files trust_current(void);

call_handler serve_trust;

/* The bundle without `old`, which may be empty, and with `pem` once. From malloc, or NULL. */
char *bundle_with_certificate(const char *bundle, const char *old, const char *pem);
