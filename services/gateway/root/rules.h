/* The nftables table of the network namespace that the caller is in. The namespace has no route and no other link,
 * so the rules decide only what reaches the gateway's own sockets; with those closed, nothing is reached at all. */
#pragma once

#include "services/gateway/settings.h"

/* Replaces any earlier table atomically. Returns 0 or a negative errno. */
int rules_install(const struct gateway_settings *limits);

/* The packets refused since the table was installed, or a negative errno. */
int64_t rules_count_refused(void);
