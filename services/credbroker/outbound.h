/* Requests to servers that a tenant names. They are reached under the same limits as a sandbox's connections: the
 * address is checked after it is resolved, TLS is verified, and redirects are not followed. */
#pragma once

#include "lib/buffer.h"
#include "lib/bus.h"
#include "lib/egress/reach.h"
#include "lib/egress/resolver.h"
#include "lib/egress/settings.h"

struct outbound {
    const struct egress_settings *egress;
    struct ranges opened, fleet;
    char *extra_roots; /* PEM, or NULL. */
    struct bus *bus;
    const char *tenant; /* Whose private ranges are open too. */
};

static inline struct outbound outbound_for(const struct outbound *outbound, const char *tenant)
{
    struct outbound tenants = *outbound;
    tenants.tenant = tenant;
    return tenants;
}

int outbound_init(struct outbound *outbound, const struct egress_settings *egress, struct error *err);

/* Whether it is https, has no user, and names its host by name or IPv4 address. */
bool outbound_url_is_valid(const char *url);

struct post {
    const char *url;
    const char *body;
    const char *user, *password; /* For Basic, or NULL. */
    const char *headers[3];      /* Whole lines, which the caller has checked. Any may be NULL. */
    long timeout_ms;
};

/* Waits, and returns the HTTP status or a negative errno: -EPERM for an address that is closed to tenants. The reply
 * has at most 64 KiB. Never quote it to anyone: the server may echo what it was sent. */
int outbound_post(const struct outbound *outbound, const struct post *post, struct buffer *reply, struct error *err);

/* Wipes and frees text from libcurl. */
void curl_text_freep(char **text);
