/* TLS in front of the HTTP server. Each connection gets a thread that relays between the client and a socket pair, so
 * the server has a plain socket to poll, to shut down and to hand over in an upgrade. */
#pragma once

#include "services/api/http/certificate.h"

#include <stdint.h>

struct tls_options {
    int listen_fd;
    struct certificate *certificate;
    unsigned connections_max; /* Beyond it, one that is in its handshake or parting makes room. */
    uint64_t handshake_ms;
    /* Takes the plain end of a connection. */
    void (*serve)(void *context, int fd);
    void *context;
};

/* It accepts until the listening socket is shut down. */
int tls_start(const struct tls_options *options, struct error *err);
