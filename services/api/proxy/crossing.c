#include "services/api/proxy/crossing.h"

#include "lib/cleanup.h"
#include "services/api/http/credential.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

enum { TO_GUEST = 1, TO_CLIENT = 2, BOTH = TO_GUEST | TO_CLIENT, ALWAYS = 4 };

/* The first rule whose pattern matches a name says where it is stopped. Only those marked ALWAYS apply to a guest
 * that has an origin of its own. */
static const struct header_rule {
    const char *pattern;
    unsigned stopped;
} rules[] = {
    /* Each hop has its own. */
    { "connection", BOTH | ALWAYS },
    { "content-length", BOTH | ALWAYS },
    { "expect", BOTH | ALWAYS },
    { "keep-alive", BOTH | ALWAYS },
    { "proxy-*", BOTH | ALWAYS },
    { "te", BOTH | ALWAYS },
    { "trailer", BOTH | ALWAYS },
    { "transfer-encoding", BOTH | ALWAYS },
    { "upgrade", BOTH | ALWAYS },

    /* The proxy writes these. */
    { "host", TO_GUEST | ALWAYS },
    { "sec-websocket-protocol", TO_GUEST },
    { "x?berth?owner", TO_GUEST | ALWAYS },
    { "x-forwarded-host", TO_GUEST | ALWAYS },
    { "x-forwarded-prefix", TO_GUEST | ALWAYS },
    { "x-content-type-options", TO_CLIENT },

    /* The origin's own. */
    { "cookie*", TO_GUEST },

    /* A browser would apply these to the whole origin, or remember them for it. */
    { "sec-websocket-*", 0 },
    { "accept-ch*", TO_CLIENT },
    { "alt-svc", TO_CLIENT },
    { "attribution-reporting-*", TO_CLIENT },
    { "clear-site-data", TO_CLIENT },
    { "critical-ch", TO_CLIENT },
    { "expect-ct", TO_CLIENT },
    { "nel", TO_CLIENT },
    { "origin-*", TO_CLIENT },
    { "public-key-pins*", TO_CLIENT },
    { "report-to", TO_CLIENT },
    { "reporting-endpoints", TO_CLIENT },
    { "sec-*", TO_CLIENT },
    { "secure-session-*", TO_CLIENT },
    { "service-worker-*", TO_CLIENT },
    { "set-*", TO_CLIENT },
    { "shared-storage-*", TO_CLIENT },
    { "strict-transport-security", TO_CLIENT },
    { "use-as-dictionary", TO_CLIENT },
    { "www-authenticate", TO_CLIENT },

    /* A reverse proxy in front of the API would obey these. */
    { "x-accel-*", TO_CLIENT | ALWAYS },
    { "x-*sendfile*", TO_CLIENT | ALWAYS },
};

static bool is_stopped(const char *name, unsigned direction)
{
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
        if (fnmatch(rules[i].pattern, name, FNM_CASEFOLD) == 0)
            return (rules[i].stopped & direction) == direction;
    return false;
}

bool crossing_is_token(const char *text)
{
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("!#$%&'*+-.^_`|~", *c))
            return false;
    return *text;
}

bool crossing_is_value(const char *text)
{
    for (const char *c = text; *c; c++)
        if (iscntrl((unsigned char)*c) && *c != '\t')
            return false;
    return true;
}

static bool passes(const char *name, const char *value, unsigned direction)
{
    return crossing_is_token(name) && crossing_is_value(value) && !is_stopped(name, direction);
}

bool crossing_passes_own_request_header(const char *name, const char *value)
{
    return passes(name, value, TO_GUEST | ALWAYS);
}

bool crossing_passes_own_reply_header(const char *name, const char *value)
{
    return *value && passes(name, value, TO_CLIENT | ALWAYS);
}

bool crossing_passes_request_header(const char *name, const char *value)
{
    return passes(name, value, TO_GUEST) &&
           !credential_is_within((struct span){ (const uint8_t *)value, strlen(value) });
}

bool crossing_passes_reply_header(const char *name, const char *value)
{
    /* Browsers enforce every policy, but whatever else reads the header might take the guest's for ours. */
    bool claims_origin = strcasecmp(name, "Content-Security-Policy") == 0 && strcasestr(value, "allow-same-origin");
    /* The HTTP library cannot send an empty value. */
    return *value && !claims_origin && passes(name, value, TO_CLIENT);
}
