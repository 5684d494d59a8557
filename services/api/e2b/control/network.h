/* A sandbox's network, as E2B sets and shows it. */
#pragma once

#include "services/api/e2b/request.h"

/* The policy that `network`, which may be NULL, and the body's allow_internet_access make, ready for a worker. */
int e2b_network_of(struct e2b_request *request, json_t *network, Bus__NetworkPolicy **out, struct error *err);

/* Adds `network` and `allowInternetAccess` to a sandbox's description, which is NULL if memory ran out. */
int e2b_network_describe(struct sandbox_ref *sandbox, const Bus__Sandbox *record, json_t *detail, struct error *err);
