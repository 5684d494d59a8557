/* A sandbox's revoked sessions, in memory, so that relaying a call needs no database. */
#pragma once

#include "lib/id.h"

struct revoked {
    struct session_id *ids; /* The oldest first. */
    size_t count;
};

/* Keeps as many as a sandbox can have sessions. Returns 0 or -ENOMEM. */
int revoked_add(struct revoked *revoked, const char *session_id);
bool revoked_has(const struct revoked *revoked, const char *session_id);
void revoked_clear(struct revoked *revoked);
