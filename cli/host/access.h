/* DIR/access.json: the API's port and the default tenant's key. They last from one `up` to the next, and only root
 * and the user who ran `sudo berth up` can read them. */
#pragma once

#include "cli/host/site.h"
#include "lib/bus.h"

#include <stdint.h>

#define ACCESS_KEY_SIZE sizeof("e2b_0123456789012345678901234567890123456789")

struct access {
    uint16_t port; /* 0 if none was chosen yet. */
    char key[ACCESS_KEY_SIZE];
};

/* Reads the file, or makes up a key if there is none. */
int access_load_or_new(const struct site *site, struct access *out, struct error *err);

/* The file goes to the user behind sudo, or else keeps its owner. */
int access_save(const struct site *site, const struct access *access, struct error *err);

/* A new key, and no port. */
struct access access_new(void);

/* Has a broker accept the key as the tenant's, which it makes if the name is new. */
int access_register(struct bus *bus, const struct access *access, const char *tenant, bool is_operator,
                    struct deadline deadline, struct error *err);
