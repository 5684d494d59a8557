/* Asking the schedulers to move a sandbox to another host. */
#pragma once

#include "services/api/core/core.h"

struct relocation {
    struct sandbox_ref sandbox; /* Where it was. */
    struct operation_id id;
    bool needs_room;
    char host[NAME_SIZE]; /* Where it is, once the move has succeeded. */
};

/* Starts the move, or joins the one under way, and waits until the deadline. Returns -EINPROGRESS if it goes on: call
 * again. A move that failed has left the sandbox where it was, unless its host is lost. */
int relocation_follow(struct relocation *relocation, struct deadline deadline, struct error *err);

/* For a sandbox that is about to be woken. If it is asleep on a host that is full or cordoned, moves it to one with
 * room, and returns whether it did. If not, its own host has the last word. The host's report is taken from the mirror
 * unless `is_exact`, so that the usual answer costs no round trip. */
bool relocation_make_room(struct sandbox_ref *sandbox, bool is_exact, struct deadline deadline);
