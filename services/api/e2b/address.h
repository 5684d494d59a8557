/* How E2B's clients name a sandbox, and one of its ports. */
#pragma once

#include "lib/id.h"

#include <stdint.h>

#define E2B_ENVD_PORT 49983
#define E2B_ID_DIGITS 32

/* An ID's UUID with no hyphens, which is fit for a host name. */
struct e2b_id {
    char text[E2B_ID_DIGITS + 1];
};

/* For the text of any typed ID, or a bare UUID. */
struct e2b_id e2b_id_of(const char *id);

/* These return -EINVAL. `prefix` is that of the ID to be made, such as "snap_". */
int e2b_id_parse(const char *text, const char *prefix, char out[ID_SIZE]);
int e2b_sandbox_id_parse(const char *text, struct sandbox_id *out);

struct e2b_address {
    struct sandbox_id sandbox;
    uint32_t port;
    bool is_host_name; /* The request came to the port's own origin, not to the API's. */
};

/* From a Host of the form PORT-ID.DOMAIN, which may be NULL. Returns -EINVAL for any other. */
int e2b_address_of_host(const char *host, struct e2b_address *out);

/* From the values of E2b-Sandbox-Id and E2b-Sandbox-Port. -ENOENT: no sandbox has such an ID. -EINVAL: the port is
 * none. A NULL port is the daemon's. */
int e2b_address_of_headers(const char *id, const char *port, struct e2b_address *out);
