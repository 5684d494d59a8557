/* Removes what brokers keep of a tenant. Both are safe to repeat. */
#pragma once

#include "services/credbroker/store.h"

/* Its secrets and its encryption key go, and its API keys are revoked. */
int erasure_run(struct store *store, const Bus__Account *account, struct error *err);

int erasure_free_name(struct store *store, const Bus__Account *account, struct error *err);
