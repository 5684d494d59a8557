/* Makes a TCP connection, directly or through the operator's upstream proxy. It checks nothing. */
#pragma once

#include "lib/egress/resolver.h"
#include "services/gateway/control/control.h"

struct dial_watcher {
    /* Runs for each address that a SYN was sent to. */
    void (*attempted)(void *context, const struct sockaddr_in *from, const struct sockaddr_in *to);
    /* Runs once, perhaps at once. It owns `fd`, which is -1 with a failure. */
    void (*done)(void *context, int fd, in_addr_t address, const struct error *failure);
    void *context;
};

/* Tries the addresses in turn. An upstream proxy is instead asked for the name, or without one the first address. */
void dial_start(struct control *control, const char *name, const struct addresses *addresses, uint16_t port,
                struct dial_watcher watcher);
