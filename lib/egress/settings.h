/* The keys of [gateway] that say how anything leaves the host for an address that a tenant chose. The gateway obeys
 * them for sandboxes, and the broker when it asks a tenant's server for a token. */
#pragma once

#include "lib/config.h"
#include "lib/host_name.h"

struct egress_settings {
    const char *resolver;        /* ADDRESS, ADDRESS:PORT or [ADDRESS]:PORT. Empty for the host's. */
    const char *upstream_ca;     /* A PEM file of roots to trust beside the host's. */
    const char *allow_private;   /* CIDRs, by commas. */
    const char *upstream_proxy;  /* http://[USER:PASSWORD@]HOST:PORT */
    const char *fleet_addresses; /* CIDRs, by commas. */
    const char *egress_interface;
    const char *egress_address;
};

/* Rows for a table of config keys, whose struct starts with the one above. */
// clang-format off
#define EGRESS_CONFIG_KEYS                                                                                             \
    { "resolver", CONFIG_TEXT, offsetof(struct egress_settings, resolver), .check = egress_resolver_check },           \
    { "upstream_ca", CONFIG_TEXT, offsetof(struct egress_settings, upstream_ca), .check = egress_file_check },         \
    { "allow_private", CONFIG_TEXT, offsetof(struct egress_settings, allow_private), .check = egress_ranges_check },   \
    { "upstream_proxy", CONFIG_TEXT, offsetof(struct egress_settings, upstream_proxy), .check = egress_proxy_check },  \
    { "fleet_addresses", CONFIG_TEXT, offsetof(struct egress_settings, fleet_addresses),                               \
      .check = egress_ranges_check },                                                                                  \
    { "egress_interface", CONFIG_TEXT, offsetof(struct egress_settings, egress_interface),                             \
      .check = egress_interface_check },                                                                               \
    { "egress_address", CONFIG_TEXT, offsetof(struct egress_settings, egress_address), .check = egress_address_check }
// clang-format on

int egress_resolver_check(const char *text, struct error *err);
int egress_file_check(const char *path, struct error *err);
int egress_ranges_check(const char *text, struct error *err);
int egress_proxy_check(const char *text, struct error *err);
int egress_interface_check(const char *text, struct error *err);
int egress_address_check(const char *text, struct error *err);

/* Makes a new TCP socket leave as the settings say. Returns 0 or a negative errno. */
int egress_bind(const struct egress_settings *settings, int fd);

struct upstream_proxy {
    char host[HOST_NAME_SIZE]; /* Empty for none. */
    uint16_t port;
    char login[256]; /* USER:PASSWORD, or empty. */
};

int upstream_proxy_parse(const char *url, struct upstream_proxy *out, struct error *err);
