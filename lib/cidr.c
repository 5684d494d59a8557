#include "lib/cidr.h"

#include "lib/text.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

int cidr_parse(const char *text, struct cidr *out)
{
    char copy[INET6_ADDRSTRLEN + sizeof("/128")];
    if (text_copy(copy, sizeof(copy), text) < 0)
        return -EINVAL;
    char *length_text = copy;
    const char *address = strsep(&length_text, "/");

    struct cidr range = { .size = strchr(address, ':') ? 16 : 4 };
    uint64_t length = 8 * range.size;
    if (inet_pton(range.size == 4 ? AF_INET : AF_INET6, address, range.address) != 1 ||
        (length_text && text_to_u64(length_text, length, &length) < 0))
        return -EINVAL;
    range.prefix_length = (unsigned)length;
    *out = range;
    return 0;
}

bool cidr_contains(const struct cidr *range, in_addr_t address)
{
    if (range->size != sizeof(address) || range->prefix_length > 32)
        return false;
    in_addr_t base;
    memcpy(&base, range->address, sizeof(base));
    return (uint64_t)ntohl(base ^ address) >> (32 - range->prefix_length) == 0;
}
