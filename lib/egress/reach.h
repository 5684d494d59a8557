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

#define HOST_ADDRESSES_MAX 64

struct reach {
    const struct ranges *opened;  /* gateway.allow_private: any range, for every tenant. */
    const struct ranges *tenants; /* The tenant's own, which open only private addresses. */
    const struct ranges *fleet;   /* gateway.fleet_addresses, which nothing opens. */
    const struct ifaddrs *own;
};

/* NULL if the address may be reached, or else what it is and why not: "a private address, which only ...". */
const char *reach_refusal(in_addr_t address, const struct reach *reach);

/* This machine's, but for loopback. Returns how many. */
size_t own_addresses_list(in_addr_t out[HOST_ADDRESSES_MAX]);

/* For the result of getifaddrs(). */
void interfaces_freep(struct ifaddrs **interfaces);
