#include "lib/egress/reach.h"

#include "lib/cleanup.h"
#include "lib/egress/members.h"

#include <string.h>

#define BY_OPERATOR ", which only the operator can open"

static const char private_kind[] = "a private address" BY_OPERATOR;

static const struct {
    struct cidr range;
    const char *kind;
} closed[] = {
    { { { 0 }, 4, 8 }, "a reserved address" BY_OPERATOR },
    { { { 10 }, 4, 8 }, private_kind },
    { { { 100, 64 }, 4, 10 }, private_kind },                                        /* Carriers' NAT. */
    { { { 100, 100, 100, 200 }, 4, 32 }, "a cloud platform's address" BY_OPERATOR }, /* Alibaba's metadata. */
    { { { 127 }, 4, 8 }, "a loopback address" BY_OPERATOR },
    { { { 168, 63, 129, 16 }, 4, 32 }, "a cloud platform's address" BY_OPERATOR }, /* Azure's agent. */
    { { { 169, 254 }, 4, 16 }, "a link-local address" BY_OPERATOR },
    { { { 172, 16 }, 4, 12 }, private_kind },
    { { { 192, 0, 0 }, 4, 24 }, "a reserved address" BY_OPERATOR },
    { { { 192, 168 }, 4, 16 }, private_kind },
    { { { 198, 18 }, 4, 15 }, private_kind },
    { { { 224 }, 4, 3 }, "a multicast or reserved address" BY_OPERATOR },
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

static bool ranges_contain(const struct ranges *ranges, in_addr_t address)
{
    for (size_t i = 0; i < ranges->count; i++)
        if (cidr_contains(&ranges->ranges[i], address))
            return true;
    return false;
}

/* 0 for an interface without an IPv4 address. */
static in_addr_t address_of(const struct ifaddrs *interface)
{
    const struct sockaddr_in *held = (const struct sockaddr_in *)interface->ifa_addr;
    return held && held->sin_family == AF_INET ? held->sin_addr.s_addr : 0;
}

const char *reach_refusal(in_addr_t address, const struct reach *reach)
{
    if (ranges_contain(reach->fleet, address))
        return "one of the pool's own addresses, which nothing can open";
    const char *membership = members_refusal(address);
    if (membership || ranges_contain(reach->opened, address))
        return membership;
    for (size_t i = 0; i < ARRAY_SIZE(closed); i++)
        if (cidr_contains(&closed[i].range, address) &&
            !(closed[i].kind == private_kind && ranges_contain(reach->tenants, address)))
            return closed[i].kind;
    for (const struct ifaddrs *own = reach->own; own; own = own->ifa_next)
        if (address_of(own) == address)
            return "the host's own address" BY_OPERATOR;
    return NULL;
}

size_t own_addresses_list(in_addr_t out[HOST_ADDRESSES_MAX])
{
    CLEANUP(interfaces_freep) struct ifaddrs *all = NULL;
    size_t count = 0;
    for (struct ifaddrs *own = getifaddrs(&all) == 0 ? all : NULL; own && count < HOST_ADDRESSES_MAX;
         own = own->ifa_next)
        if (address_of(own) && ntohl(address_of(own)) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET)
            out[count++] = address_of(own);
    return count;
}

void interfaces_freep(struct ifaddrs **interfaces)
{
    if (*interfaces)
        freeifaddrs(*interfaces);
}
