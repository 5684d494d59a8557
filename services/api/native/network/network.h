/* The routes for network policies, secrets and the audit log. */
#pragma once

#include "services/api/native/request.h"

/* policy.c */
int handle_policy_get(struct request *request, struct error *err);
int handle_policy_put(struct request *request, struct error *err);
int handle_credential_revoke(struct request *request, struct error *err);

/* The `network_policy` of a create or a fork, and of a PATCH. Each gives NULL if there is none; the result lasts as
 * long as the request. It is the same for the same request until network_policy_bind(), which it needs before it is
 * sent. */
int network_policy_of_create(struct request *request, Bus__NetworkPolicy **out, struct error *err);
int network_policy_of_update(struct request *request, Bus__NetworkPolicy **out, struct error *err);
int network_policy_bind(struct request *request, Bus__NetworkPolicy *network, struct error *err);

/* secrets.c */
int handle_secret_add(struct request *request, struct error *err);
int handle_secret_page(struct request *request, struct error *err);
int handle_secret_read(struct request *request, struct error *err);
int handle_secret_replace(struct request *request, struct error *err);
int handle_secret_remove(struct request *request, struct error *err);

/* audit.c */
int handle_audit_log(struct request *request, struct error *err);
