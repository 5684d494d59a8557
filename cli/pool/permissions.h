/* Where each user of a locked bus may publish and listen. */
#pragma once

#include <jansson.h>

/* The claims of a NATS user. `user` is one of BUS_USER_*, and any other may do everything. NULL without memory. */
json_t *permissions_of(const char *user, const char *host);
