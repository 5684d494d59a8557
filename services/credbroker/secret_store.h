/* Tenants' secrets as records, sealed under the tenant's data key if it has one and otherwise under the master key.
 * An entry that comes out has a secret as its body. */
#pragma once

#include "services/credbroker/keyring.h"

/* Brokers that race for the last place may each take it. */
#define SECRETS_PER_TENANT_MAX 1000

/* `reference` is a name or an ID. */
int secret_find(struct store *store, const char *tenant, const char *reference, struct entry *out, struct error *err);

/* These are durable once they return, and do nothing for a change_id that they have seen lately. `secret` is what
 * secret_find() gave. */
int secret_create(struct keyring *keyring, const Bus__SecretRequest *request, struct error *err);
int secret_rotate(struct keyring *keyring, const struct entry *secret, const Bus__SecretRequest *request,
                  struct error *err);
int secret_delete(const struct entry *secret, const Bus__SecretRequest *request, struct error *err);

/* Moves the tenant's secrets from the master key to its data key. It is safe to repeat. */
int secrets_reseal(struct keyring *keyring, const char *tenant, struct error *err);

/* As keyring_renew(), for a secret. */
int secret_renew(struct keyring *keyring, const struct row *row, struct error *err);

/* The secret that a grant names. Free the content with secret_content_freep(), which wipes it. */
int secret_reveal(struct keyring *keyring, const char *tenant, const Bus__Grant *grant, struct entry *secret,
                  Bus__SecretContent **out, struct error *err);
void secret_content_freep(Bus__SecretContent **content);
