/* DIR/profiles: the network policies that a client can name. Those for package managers are first written from what
 * the host's own tools say, so they follow its mirrors. */
#pragma once

#include "cli/host/settings.h"

/* Makes the directory, and mounts it where the API can read it. */
int profiles_mount(const struct site *site, struct error *err);

/* Writes the profiles that are missing, and never touches one that exists. A tool that is not installed gives none.
 * Berth works without them, so a failure is only reported. */
void profiles_write(const struct site *site, const struct host_settings *settings);
