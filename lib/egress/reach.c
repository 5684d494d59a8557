#include "lib/egress/reach.h"

#include "lib/cleanup.h"

#include <string.h>

static const struct {
    struct cidr range;
    const char *kind;
} closed[] = {
    { { { 0 }, 4, 8 }, "a reserved address" },
    { { { 10 }, 4, 8 }, "a private address" },
    { { { 100, 64 }, 4, 10 }, "a private address" }, /* Carriers' NAT, and one cloud's metadata. */
    { { { 127 }, 4, 8 }, "a loopback address" },
    { { { 168, 63, 129, 16 }, 4, 32 }, "a cloud platform's address" }, /* Azure's agent. */
    { { { 169, 254 }, 4, 16 }, "a link-local address" },
    { { { 172, 16 }, 4, 12 }, "a private address" },
    { { { 192, 0, 0 }, 4, 24 }, "a reserved address" },
    { { { 192, 168 }, 4, 16 }, "a private address" },
    { { { 198, 18 }, 4, 15 }, "a private address" },
    { { { 224 }, 4, 3 }, "a multicast or reserved address" },
};

int ranges_parse(const char *text, struct ranges *out, struct error *err)
{
    CLEANUP(freep) char *copy = strdup(text);
    if (!copy)
        return error_no_memory(err);
    out->count = 0;
    char *position = NULL;
    for (char *range = strtok_r(copy, ", \t", &position); range; range = strtok_r(NULL, ", \t", &position)) {
        if (out->count == RANGES_MAX)
            return error_refuse(err, ERROR_INVALID, "there are more than %d ranges", RANGES_MAX);
        if (cidr_parse(range, &out->ranges[out->count++]) < 0)
            return error_refuse(err, ERROR_INVALID, "\"%s\" is not a range such as 198.51.100.0/24", range);
    }
    return 0;
}

const char *reach_refusal(in_addr_t address, const struct ranges *opened, const struct ifaddrs *own)
{
    for (size_t i = 0; i < opened->count; i++)
        if (cidr_contains(&opened->ranges[i], address))
            return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(closed); i++)
        if (cidr_contains(&closed[i].range, address))
            return closed[i].kind;
    for (; own; own = own->ifa_next) {
        const struct sockaddr_in *held = (const struct sockaddr_in *)own->ifa_addr;
        if (held && held->sin_family == AF_INET && held->sin_addr.s_addr == address)
            return "the host's own address";
    }
    return NULL;
}

void interfaces_freep(struct ifaddrs **interfaces)
{
    if (*interfaces)
        freeifaddrs(*interfaces);
}
