/* The [gateway] section of the configuration. */
#pragma once

#include "lib/egress/settings.h"

struct gateway_settings {
    struct egress_settings egress;
    uint64_t uid_base; /* The proxy of slot N runs as this user ID plus N. */
    /* For each sandbox. The rates are per second, with a burst of twice as many. */
    uint64_t max_connections;
    uint64_t connection_rate;
    uint64_t packet_rate;
    uint64_t dns_rate;
    uint64_t audit_rate;
};

struct config_section gateway_settings_section(struct gateway_settings *settings);
