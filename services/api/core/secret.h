/* A tenant's secrets, which the broker keeps, and the grants that refer to them. No call gives a value back. */
#pragma once

#include "proto/broker.pb-c.h"
#include "proto/worker.pb-c.h"
#include "services/api/core/core.h"

/* `method` is "secret_create", "secret_rotate", "secret_get" or "secret_delete". `out` may be NULL. */
int secret_ask(struct core *core, const char *method, const Bus__SecretRequest *request, Bus__Secret **out,
               struct error *err);

int secret_list(struct core *core, const Bus__SecretListRequest *request, Bus__Secrets **out, struct error *err);

/* The text that a bound grant points to. */
struct grant_names {
    char id[ID_SIZE];
    char secret_id[ID_SIZE];
    char secret[129];
};

/* Makes a policy's grants ready for a worker. Each comes with a name or an ID in `secret` and its lifetime in
 * `expires_at_ms`, and gets its secret's name and ID, its end, and an ID that it has again in any later policy.
 * `names` has an element for each grant. A secret that the tenant lacks is ERROR_NOT_FOUND. */
int grants_bind(struct core *core, struct tenant_id tenant, Bus__Policy *policy, struct grant_names *names,
                struct error *err);

/* Gives a copy, for message_free(), in which each grant that has no voucher has got one for that sandbox. `out` stays
 * NULL if none needs one. `network` may be NULL. */
int grants_vouch(struct core *core, struct tenant_id tenant, struct sandbox_id sandbox,
                 const Bus__NetworkPolicy *network, Bus__NetworkPolicy **out, struct error *err);
