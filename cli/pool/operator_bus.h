/* How the operator's commands that need no API reach the bus. */
#pragma once

#include "cli/arguments.h"
#include "lib/bus.h"

extern const struct command_option option_pool, option_config;

/* What --pool names, or the default. */
const char *pool_dir_of(const struct arguments *args);

/* By the [bus] of --config; without that, of the pool's directory if there is one; and by the environment. */
int operator_bus_connect(const struct arguments *args, struct bus **out, struct error *err);
