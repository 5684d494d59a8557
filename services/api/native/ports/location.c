#include "services/api/native/ports/location.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <ctype.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define AUTHORITY_SIZE 280

/* Clients take %2e for a dot. */
static bool climbs(const char *path)
{
    static const char *const parents[] = { "..", ".%2e", "%2e.", "%2e%2e" };

    for (const char *segment = path;; segment++) {
        size_t size = strcspn(segment, "/?#");
        for (size_t i = 0; i < ARRAY_SIZE(parents); i++)
            if (size == strlen(parents[i]) && strncasecmp(segment, parents[i], size) == 0)
                return true;
        segment += size;
        if (*segment != '/')
            return false;
    }
}

static int append_from_root(const struct location_base *base, const char *path, struct buffer *out)
{
    if (climbs(path))
        return -EPERM;
    /* A server that has been told of the prefix has added it already. */
    const char *inner = text_after(path, base->prefix);
    return buffer_printf(out, "%s%s", base->prefix, inner && *inner == '/' ? inner : path);
}

/* The client would resolve it against its own URL, which may be the bare prefix and so lie one level higher. */
static int append_relative(const struct location_base *base, const char *reference, struct buffer *out)
{
    if (climbs(reference) || climbs(base->guest_path))
        return -EPERM;
    bool has_path = strcspn(reference, "?#") > 0;
    size_t kept = has_path ? (size_t)(strrchr(base->guest_path, '/') - base->guest_path) + 1 : strlen(base->guest_path);
    return buffer_printf(out, "%s%.*s%s", base->prefix, (int)kept, base->guest_path, reference);
}

static bool means_guest(const struct location_base *base, const char *authority)
{
    const char *port_text = text_after(authority, "localhost:");
    uint64_t port = 0;
    if (!port_text)
        port_text = text_after(authority, "127.0.0.1:");
    if (port_text && text_to_u64(port_text, UINT16_MAX, &port) == 0 && port == base->port)
        return true;
    return *authority && strcasecmp(authority, base->api_host) == 0;
}

/* An address has many spellings, and so may a name that is not plain ASCII. */
static bool is_plainly_foreign(const struct location_base *base, const char *authority)
{
    size_t size = strspn(authority, LETTERS DIGITS ".-");
    const char *port = authority + size;
    if (*port && (*port != ':' || port[1 + strspn(port + 1, DIGITS)]))
        return false;

    const char *dot = memrchr(authority, '.', size);
    bool is_name = isalpha((unsigned char)(dot ? dot[1] : authority[0]));
    return is_name && (size != strcspn(base->api_host, ":") || strncasecmp(authority, base->api_host, size) != 0);
}

/* `rest` follows the two slashes. */
static int append_absolute(const struct location_base *base, const char *location, const char *rest, struct buffer *out)
{
    char authority[AUTHORITY_SIZE];
    size_t size = strcspn(rest, "/?#");
    if (text_format(authority, sizeof(authority), "%.*s", (int)size, rest) < 0)
        return -EPERM;
    if (means_guest(base, authority))
        return append_from_root(base, rest + size, out);
    return is_plainly_foreign(base, authority) ? buffer_printf(out, "%s", location) : -EPERM;
}

int location_rewrite(const struct location_base *base, const char *location, struct buffer *out)
{
    /* Browsers take a backslash for a slash, and leave out tabs and the spaces at either end. */
    if (strpbrk(location, "\\\t") || (*location && (*location == ' ' || location[strlen(location) - 1] == ' ')))
        return -EPERM;

    size_t scheme_size = strspn(location, LETTERS DIGITS "+-.");
    const char *hierarchy = location[scheme_size] == ':' ? location + scheme_size + 1 : location;
    const char *rest = text_after(hierarchy, "//");
    if (rest)
        return append_absolute(base, location, rest, out);
    if (hierarchy != location)
        return -EPERM;
    return *location == '/' ? append_from_root(base, location, out) : append_relative(base, location, out);
}
