/* The commands that run Berth on this host. `dir` is the value of --dir, or NULL for the default: BERTH_DIR, else
 * /var/lib/berth. Each prints its own output, and returns 0 or a negative errno with the error to show. */
#pragma once

#include "lib/error.h"

#include <stdbool.h>

/* `port` is the value of --port, or NULL. */
int host_up(const char *dir, const char *port, struct error *err);

/* With `force` it also ends the VMs of sandboxes that cannot be suspended. */
int host_down(const char *dir, bool force, struct error *err);

int host_env(const char *dir, struct error *err);

/* These two fail, after printing their report, if something in it is amiss. */
int host_status(const char *dir, bool as_json, struct error *err);
int host_doctor(const char *dir, bool as_json, struct error *err);

struct host_access {
    char url[64];
    char key[64];
};

/* How a client reaches the Berth of a directory. The error says what to do if it is not up, or is another user's. */
int host_find_access(const char *dir, struct host_access *out, struct error *err);
