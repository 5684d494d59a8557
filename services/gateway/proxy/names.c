#include "services/gateway/proxy/names.h"

#include <stdlib.h>
#include <string.h>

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
