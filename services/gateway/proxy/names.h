/* The addresses that the gateway has given the guest, and for which names. A client that sends no name, as SSH and
 * Postgres do, is taken to mean one of these. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>

#define NAMES_MAX 1024

/* The oldest answer gives way. */
struct names {
    size_t next;
    struct {
        in_addr_t address;
        char *name;
    } answers[NAMES_MAX];
};

void names_remember(struct names *names, const char *name, in_addr_t address);

/* The next name for the address, or NULL. Start with a position of 0. */
const char *names_find(const struct names *names, in_addr_t address, size_t *position);

/* An address for a name that has none that the guest may use. It is link-local, so it leads nowhere but to the
 * proxy, and tells the proxy which name was meant. */
in_addr_t names_stand_in(struct names *names, const char *name);
bool address_is_stand_in(in_addr_t address);
