/* The programs that make up a site, and how each is run. */
#pragma once

#include "cli/host/site.h"

/* They are stopped from the last to the first. Suspending sandboxes needs only the first two. */
enum unit_id { UNIT_BUS, UNIT_WORKER, UNIT_BROKER, UNIT_GATEWAY, UNIT_SCHEDULER, UNIT_API, UNIT_COUNT };

struct unit {
    const char *name;  /* Of the executable. */
    const char *state; /* Its directory under state/, or NULL. */
    bool stays_root;
};

extern const struct unit units[UNIT_COUNT];

/* The user, and the group, that owns the unit's state and runs it. */
uid_t unit_uid(const struct site *site, enum unit_id unit);

/* Our own programs lie beside this executable; nats-server is on PATH. */
int unit_find(enum unit_id unit, struct path *out, struct error *err);

/* Where the unit says that it is ready. */
struct path unit_notify_path(const struct site *site, enum unit_id unit);

/* Turns a new child into the unit. If that fails it says why on stderr, and exits. */
_Noreturn void unit_exec(const struct site *site, enum unit_id unit, const char *program);
