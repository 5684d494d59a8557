/* An invitation is all that one machine needs to join a pool: a line of JSON with the files of its /etc/berth. */
#pragma once

#include "cli/pool/authority.h"

#include <stdbool.h>

#define INVITATION_FORMAT 1
#define INVITATION_MAX_BYTES ((size_t)1024 * 1024)

/* In a file's text it stands for what `berth host join --root` names. */
#define INVITATION_ROOT_MARK "@ROOT@"

/* In the order in which they start. */
enum machine_role { MACHINE_BUS, MACHINE_BROKER, MACHINE_SCHEDULER, MACHINE_API, MACHINE_HOST, MACHINE_ROLE_COUNT };

extern const struct machine_role_facts {
    const char *name;
    const char *units[2];
} machine_roles[MACHINE_ROLE_COUNT];

/* A bit for each role that the word stands for, or 0. */
unsigned machine_roles_of(const char *word);

/* `server` is which of the pool's it runs, if it has that role. The new users are listed, but not saved. */
int invitation_make(struct authority *pool, const char *machine, unsigned roles, size_t server, json_t **out,
                    struct error *err);

struct invitation {
    json_t *document;
    const char *machine;
    unsigned roles;
    json_t *files; /* Each has a name that invitations are known to hold, and a string. */
};

int invitation_parse(const char *text, size_t size, struct invitation *out, struct error *err);
void invitation_clear(struct invitation *invitation);
