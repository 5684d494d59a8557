/* What each kind of long-lived process may do. docs/security.md has the same as a table. */
#pragma once

#include "lib/error.h"

#include <sys/types.h>

enum confinement {
    CONFINE_SUPERVISOR,
    CONFINE_WORKER,
    CONFINE_GATEWAY_ROOT,
    CONFINE_STATELESS, /* The API, the scheduler and the gateway's control. */
    CONFINE_BROKER,
    CONFINE_BUS,
    CONFINE_PROXY,
};

/* Becomes the user, unless that is 0, keeps only the kind's capabilities and system calls, and hides its memory. Call
 * it before any thread starts. */
int confinement_enter(enum confinement kind, uid_t user, gid_t group, struct error *err);

/* Its two halves, for a process that has more to set up between them. */
int confinement_drop(enum confinement kind, uid_t user, gid_t group);
int confinement_filter(enum confinement kind);
