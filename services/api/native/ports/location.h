/* A guest's redirects. A client sends its key along with any redirect within the API's origin, so a guest that could
 * name one of the API's routes could call it. */
#pragma once

#include "lib/buffer.h"

struct location_base {
    const char *api_host;   /* The request's Host, or "". */
    const char *prefix;     /* The path that stands for the guest's root, with no final slash. */
    const char *guest_path; /* What was asked of the guest. It starts with a slash and has no query. */
    uint32_t port;
};

/* Appends the Location for the client, with a NUL past its end: one under the prefix, or one that plainly names
 * another host. Returns -EPERM for any other, or -ENOMEM. */
int location_rewrite(const struct location_base *base, const char *location, struct buffer *out);
