#include "services/gateway/proxy/names.h"

#include "lib/digest.h"

#include <stdlib.h>
#include <string.h>

/* 169.254.1.0 to 169.254.160.255: clear of the tap, and of clouds' metadata. */
#define STAND_IN_FIRST 0xa9fe0100U
#define STAND_IN_COUNT 0xa000U

void names_remember(struct names *names, const char *name, in_addr_t address)
{
    size_t position = 0;
    for (const char *known; (known = names_find(names, address, &position));)
        if (strcmp(known, name) == 0)
            return;
    free(names->answers[names->next].name);
    names->answers[names->next].name = strdup(name);
    names->answers[names->next].address = address;
    names->next = (names->next + 1) % NAMES_MAX;
}

const char *names_find(const struct names *names, in_addr_t address, size_t *position)
{
    while (*position < NAMES_MAX) {
        size_t index = (*position)++;
        if (names->answers[index].name && names->answers[index].address == address)
            return names->answers[index].name;
    }
    return NULL;
}

in_addr_t names_stand_in(struct names *names, const char *name)
{
    struct digest digest = digest_of(name, strlen(name));
    uint32_t number;
    memcpy(&number, digest.bytes, sizeof(number));
    in_addr_t address = htonl(STAND_IN_FIRST + number % STAND_IN_COUNT);
    names_remember(names, name, address);
    return address;
}

bool address_is_stand_in(in_addr_t address)
{
    return ntohl(address) - STAND_IN_FIRST < STAND_IN_COUNT;
}
