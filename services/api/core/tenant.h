/* Tenants' accounts: the `tenants` bucket, mirrored, and the calls that change them. Results are for message_free(). */
#pragma once

#include "lib/account.h"
#include "services/api/core/core.h"

int tenants_start(struct bus *bus, struct mirror **out, struct error *err);

/* Refuses a request for a tenant that is suspended, or, if it `counts`, for one that is over its rate. */
int tenant_admit(struct core *core, struct tenant_id tenant, bool counts, struct error *err);

/* Catches up, then visits those that are not erased, by name, for as long as `visit` returns 1. It must not block. */
int tenants_visit(struct core *core, const char *after_name, int (*visit)(void *context, const void *account),
                  void *context, struct error *err);

/* `reference` is a name or an ID. */
int tenant_find(struct core *core, const char *reference, Bus__Account **out, struct error *err);
int tenant_create(struct core *core, const Bus__AccountRequest *request, Bus__Account **out, struct error *err);

/* Returns once the hosts obey the change. One that does not answer learns of it by itself. */
int tenant_update(struct core *core, const Bus__AccountRequest *request, Bus__Account **out, struct error *err);
int tenant_set_state(struct core *core, const char *reference, Bus__Account__State state, Bus__Account **out,
                     struct error *err);

/* What counts against its quota, as the hosts last reported it. */
int tenant_holdings(struct core *core, const char *tenant, Bus__Amounts *out, struct error *err);
