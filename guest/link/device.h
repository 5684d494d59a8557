/* The two devices that can carry the link. Descriptors are non-blocking and close on exec. */
#pragma once

#include "lib/error.h"

#include <stdbool.h>

bool serial_port_exists(void);
int serial_port_open(int *fd, struct error *err);

int vsock_listen(int *fd, struct error *err);

/* False for a program in the guest, which can reach the listener by vsock's loopback. */
bool vsock_peer_is_host(int fd);
