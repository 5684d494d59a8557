/* The services inherit this process's environment, which carries the user's BERTH_<SECTION>_<KEY> variables and what
 * `berth up` decides. A copy in the run directory lets a later command reach the bus, or start the same services. */
#pragma once

#include "cli/host/settings.h"
#include "lib/bus.h"

/* Drops the variables that no service needs, and sets those that follow from the site. */
int environment_prepare(const struct site *site, const struct host_settings *settings, uint16_t api_port,
                        struct error *err);

/* Sets the bus's variables and writes the copy. */
int environment_save(const struct site *site, uint16_t bus_port, const char *bus_password, struct error *err);

/* Replaces the environment by the copy. */
int environment_load(const struct site *site, struct error *err);

int environment_connect(struct deadline deadline, struct bus **out, struct error *err);

/* The name by which this host's worker is known on the bus. */
const char *environment_host_name(void);
