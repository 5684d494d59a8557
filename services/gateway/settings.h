/* The [gateway] section of the configuration. */
#pragma once

#include "lib/config.h"
#include "lib/host_name.h"

struct gateway_settings {
    const char *resolver;       /* ADDRESS, ADDRESS:PORT or [ADDRESS]:PORT. Empty for the host's. */
    const char *upstream_ca;    /* A PEM file of roots to trust beside the host's. */
    const char *allow_private;  /* CIDRs, by commas. */
    const char *upstream_proxy; /* http://[USER:PASSWORD@]HOST:PORT */
    uint64_t uid_base;          /* The proxy of slot N runs as this user ID plus N. */
    /* For each sandbox. The rates are per second, with a burst of twice as many. */
    uint64_t max_connections;
    uint64_t connection_rate;
    uint64_t packet_rate;
    uint64_t dns_rate;
    uint64_t audit_rate;
};

struct config_section gateway_settings_section(struct gateway_settings *settings);

struct upstream_proxy {
    char host[HOST_NAME_SIZE]; /* Empty for none. */
    uint16_t port;
    char login[256]; /* USER:PASSWORD, or empty. */
};

int upstream_proxy_parse(const char *url, struct upstream_proxy *out, struct error *err);
