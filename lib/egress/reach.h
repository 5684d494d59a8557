/* The addresses that no tenant's policy can open. */
#pragma once

#include "lib/cidr.h"
#include "lib/error.h"

#include <ifaddrs.h>

#define RANGES_MAX 64

struct ranges {
    size_t count;
    struct cidr ranges[RANGES_MAX];
};

/* CIDRs, by commas. */
int ranges_parse(const char *text, struct ranges *out, struct error *err);

/* NULL if sandboxes may reach the address, or else what it is: "a private address". `opened` is
 * gateway.allow_private, and `own` the host's interfaces. */
const char *reach_refusal(in_addr_t address, const struct ranges *opened, const struct ifaddrs *own);

/* For the result of getifaddrs(). */
void interfaces_freep(struct ifaddrs **interfaces);
