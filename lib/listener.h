/* A listening socket. Its address is written HOST:PORT, with a numeric host and IPv6 in brackets. */
#pragma once

#include "lib/error.h"

int listener_check(const char *text, struct error *err);

/* Returns the socket, or a negative errno. */
int listener_open(const char *address, struct error *err);
