/* The image's users and groups, from its /etc/passwd and /etc/group. */
#pragma once

#include "lib/error.h"

#include <sys/types.h>

struct owner {
    uid_t uid;
    gid_t gid;
};

/* USER or USER:GROUP, by name or number. The empty text is root. */
int owner_find(const char *text, struct owner *out, struct error *err);

/* Makes the directory and those above it. The new ones are the owner's. */
int owner_make_directories(struct owner owner, const char *path, struct error *err);

/* Gives the image what E2B's clients take for granted: this user, with a home and leave to use sudo, and /bin/bash. */
int account_provide(const char *name, struct error *err);
