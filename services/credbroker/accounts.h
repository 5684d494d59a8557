/* Tenants. A name leads to an ID, and the ID to an account. An entry that comes out has an account as its body. */
#pragma once

#include "services/credbroker/store.h"

/* `reference` is a name or an ID. */
int account_find(struct store *store, const char *reference, struct entry *out, struct error *err);

/* With a change_id, a name that another change has taken is ERROR_CONFLICT. Without one, that tenant is the result. */
int account_create(struct store *store, const Bus__AccountRequest *request, struct entry *out, struct error *err);

int account_update(struct store *store, const Bus__AccountRequest *request, struct entry *out, struct error *err);
