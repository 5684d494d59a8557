/* The services' environment: the user's BERTH_<SECTION>_<KEY> variables, and what `berth up` decides. It is kept in
 * the run directory, for the supervisor and for a later command that has to reach the bus or start the services. */
#pragma once

#include "cli/host/settings.h"
#include "lib/bus.h"

/* Sets, in this process, the variables that follow from the site. */
int environment_prepare(const struct site *site, const struct host_settings *settings, uint16_t api_port,
                        struct error *err);

/* Sets the bus's variables too, and saves all that the services need. */
int environment_save(const struct site *site, uint16_t bus_port, const char *bus_password, struct error *err);

/* Replaces this process's environment by the saved one. */
int environment_load(const struct site *site, struct error *err);

int environment_connect(struct deadline deadline, struct bus **out, struct error *err);

/* The name by which this host's worker is known on the bus. */
const char *environment_host_name(void);
