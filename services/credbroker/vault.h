/* Tenants' secrets in the database. The caller holds sql_lock(). Messages that come out are for message_free(). */
#pragma once

#include "lib/sql.h"
#include "proto/broker.pb-c.h"
#include "services/credbroker/seal.h"

#define SECRETS_PER_TENANT_MAX 1000

/* `reference` is a name or an ID. */
int vault_find(struct sql *store, const char *tenant, const char *reference, Bus__Secret **out, struct error *err);

/* Fills `out` with at most `limit`. */
int vault_list(struct sql *store, const char *tenant, const char *after_name, size_t limit, Bus__Secret **out,
               size_t *count, struct error *err);

/* These are durable once they return, and do nothing for a change_id that they have just seen. */
int vault_create(struct sql *store, const struct master_key *key, const Bus__SecretRequest *request, struct error *err);
int vault_rotate(struct sql *store, const struct master_key *key, const char *id, const Bus__SecretRequest *request,
                 struct error *err);
int vault_delete(struct sql *store, const char *id, struct error *err);

/* Free the content with secret_content_freep(), which wipes it. */
int vault_reveal(struct sql *store, const struct master_key *key, const char *tenant, const char *id,
                 Bus__SecretContent **out, uint64_t *version, struct error *err);
void secret_content_freep(Bus__SecretContent **content);
