/* A host tells the broker its sandboxes' grants, and could make some up. So on a locked bus a grant gives a lease only
 * with a voucher, which the API gets for it when the tenant sets the policy. */
#pragma once

#include "services/credbroker/admission.h"

/* Of the grant from which the admitted one descends. */
int voucher_check(struct store *store, const char *tenant, const struct admission *admission, struct error *err);
