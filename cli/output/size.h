/* Sizes as people write them. As in Docker, every unit is a power of 1024. */
#pragma once

#include <stdint.h>

/* A positive decimal number and a unit of b, k, m, g or t, in either case and with an optional "b" or "ib": "512m",
 * "1.5GiB". Rounds up to a MiB. Returns -EINVAL, or -ERANGE for more than 2^32 - 1 MiB. */
int size_parse_mib(const char *text, uint64_t *out);

struct size_text {
    char text[16];
};

/* "512 B", "1.5 GiB". */
struct size_text size_format(uint64_t size_bytes);
