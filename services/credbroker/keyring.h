/* Envelope encryption. A tenant's own key, given directly or kept in its Vault, wraps a random data key, which seals
 * its secrets and its stored sandboxes. The master key seals what unwraps: the tenant's key, or its Vault token. */
#pragma once

#include "lib/data_key.h"
#include "lib/seal.h"
#include "services/credbroker/master_key.h"
#include "services/credbroker/memo.h"
#include "services/credbroker/outbound.h"
#include "services/credbroker/store.h"

struct keyring {
    struct store *store;
    const struct outbound *outbound;
    struct master_keys masters;
    struct memo unwrapped; /* By Vault. */
};

/* Refuses a master key that is not the other brokers', unless it is to replace that. */
int keyring_check_master(struct keyring *keyring, bool replaces, struct error *err);

/* What a Vault unwraps may be used again for this long, unless it is wanted fresh. */
#define KEYRING_KEEP_MS 10000

/* As data_key_fetch() describes. */
int keyring_data_key(struct keyring *keyring, const char *tenant, bool wants_fresh, struct data_key *out,
                     struct error *err);

/* `out` is the record, whose body is a tenant_key. A tenant that has brought none is ERROR_NOT_FOUND. */
int keyring_read(struct keyring *keyring, const char *tenant, struct entry *out, struct error *err);

/* None of these stores a wrapping that it has not seen unwrap. */
typedef int keyring_change_fn(struct keyring *keyring, const Bus__EncryptionRequest *request, struct error *err);
keyring_change_fn keyring_set, keyring_rotate, keyring_withdraw, keyring_restore;

/* Seals a record's credential under the newest master key. Returns 1 if it was under an older one, or else 0. */
int keyring_renew(struct keyring *keyring, const struct row *row, struct error *err);
