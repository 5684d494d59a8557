/* The [gateway] section of the configuration. These keys shape egress, so while the gateway refuses every
 * connection they are only checked. */
#pragma once

#include "lib/config.h"

struct gateway_settings {
    const char *resolver;      /* ADDRESS, ADDRESS:PORT or [ADDRESS]:PORT */
    const char *upstream_ca;   /* A PEM file. */
    const char *allow_private; /* CIDRs, by commas. */
};

struct config_section gateway_settings_section(struct gateway_settings *settings);
