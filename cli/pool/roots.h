/* The certificate authority of a pool's bus. In the pool's directory, ca.pem holds the roots that machines trust, and
 * issuer.pem the one that signs, with its key. */
#pragma once

#include "cli/pool/authority.h"

/* A rotation takes the three in this order, with every machine joined again after each. A new pool takes two at once.
 */
int roots_add(const struct authority *pool, struct error *err);
int roots_use(const struct authority *pool, struct error *err);
int roots_drop(const struct authority *pool, struct error *err);

/* A new key, and a certificate for the bus at that name or address, as one string of PEM. */
int roots_issue(const struct authority *pool, const char *host, json_t **out, struct error *err);
