/* Carries one TCP connection to a port in a sandbox, through a port session. */
#pragma once

#include "cli/client/client.h"
#include "lib/id.h"

/* Returns when both directions have ended, or the local peer has gone. `fd` is a non-blocking socket. */
int tunnel_carry(struct client *client, struct session_id session, int fd, struct error *err);
