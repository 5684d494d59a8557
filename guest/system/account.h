/* Users, from the sandbox's /etc/passwd and /etc/group. A static program has no NSS. */
#pragma once

#include "lib/error.h"

#include <stdbool.h>
#include <sys/types.h>

#define ACCOUNT_GROUPS_MAX 128

struct account {
    char name[65];
    char home[256];
    char shell[128];
    uid_t uid;
    gid_t gid;
    size_t group_count;
    gid_t groups[ACCOUNT_GROUPS_MAX];
};

/* By name, number or USER:GROUP. The empty name is the template's user, else `user`, or root where there is none.
 * -EUSERS for an unknown one. For the main thread only. */
int account_find(const char *name, struct account *out, struct error *err);
