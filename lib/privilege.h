/* A process's user and capabilities. Capabilities belong to a thread, so they go before a second one starts. */
#pragma once

#include <linux/capability.h>
#include <stdint.h>
#include <sys/types.h>

#define CAPABILITY(name) (UINT64_C(1) << CAP_##name)

/* What it takes to give up all the others. */
#define CAPABILITIES_TO_DROP (CAPABILITY(SETUID) | CAPABILITY(SETGID) | CAPABILITY(SETPCAP))

struct privilege {
    uid_t user; /* With 0, the user and the groups stay as they are. */
    gid_t group;
    uint64_t capabilities; /* The most that it keeps. A change of user keeps none. */
};

/* Gives up all else for good, also for the programs that it runs. A process without CAP_SETPCAP cannot shrink its
 * bounding set, which no_new_privs then keeps out of its reach. It makes only system calls, so the child of a process
 * with threads may call it. */
int privilege_drop(struct privilege kept);

/* Keeps its memory out of core dumps, and that of the programs that it runs. Other processes of its user can no longer
 * read it either, until it runs a program. */
int privilege_hide_memory(void);
