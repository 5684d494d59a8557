/* The listening socket. Its address is written HOST:PORT, with a numeric host and IPv6 in brackets. */
#pragma once

#include "lib/error.h"

int http_address_check(const char *text, struct error *err);

/* Returns the socket, or a negative errno. */
int http_listen(const char *address, struct error *err);
