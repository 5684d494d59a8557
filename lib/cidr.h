/* Ranges of IP addresses. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cidr {
    uint8_t address[16];
    size_t size; /* 4 or 16. */
    unsigned prefix_length;
};

/* "ADDRESS/LENGTH", or one address. Returns -EINVAL. */
int cidr_parse(const char *text, struct cidr *out);

/* False for an IPv6 range. */
bool cidr_contains(const struct cidr *range, in_addr_t address);
