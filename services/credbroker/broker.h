/* What the broker's methods share. */
#pragma once

#include "services/credbroker/keyring.h"
#include "services/credbroker/upkeep.h"

struct broker {
    struct store store;
    struct outbound outbound;
    struct keyring keyring;
    struct memo tokens;
    struct upkeep upkeep;
    atomic_uint key_changes; /* Under way. */
};

/* Each is a bus_method's handler, whose context is the broker. */
typedef int broker_method_fn(void *context, const struct bus_caller *caller, const void *message, struct error *err);

/* tenants.c */
broker_method_fn handle_account_create, handle_account_update, handle_account_get, handle_key_add, handle_key_revoke,
    handle_key_list;

/* secrets.c */
broker_method_fn handle_secret_create, handle_secret_rotate, handle_secret_get, handle_secret_delete,
    handle_secret_list;

/* leases.c */
broker_method_fn handle_grants_set, handle_grants_get, handle_revocations, handle_lease;

/* vouchers.c */
broker_method_fn handle_vouch;

/* encryption.c */
broker_method_fn handle_encryption_get, handle_encryption_set, handle_encryption_rotate, handle_encryption_withdraw,
    handle_encryption_restore, handle_data_key, handle_master_rotate;
