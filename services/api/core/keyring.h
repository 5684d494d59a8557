/* API keys: the `keys` bucket, mirrored. Only their hashes are stored anywhere. */
#pragma once

#include "lib/api_key.h"
#include "proto/broker.pb-c.h"
#include "services/api/core/core.h"

int keyring_start(struct bus *bus, struct mirror **out, struct error *err);

/* Whether the text is the prefix and then that many lower-case hex digits. */
bool credential_has_form(const char *text, const char *prefix, size_t digit_count);

/* Each may do all that those before it may. */
enum role { ROLE_VIEWER, ROLE_MEMBER, ROLE_ADMIN, ROLE_OPERATOR };

/* Ends with NULL. */
extern const char *const role_names[];
enum role role_of(const Bus__ApiKey *key);

struct identity {
    struct tenant_id tenant;
    enum role role;
};

/* A key that is NULL, malformed, unknown, expired or revoked is ERROR_UNAUTHORIZED, and one with a lesser role
 * ERROR_FORBIDDEN. The request must also pass tenant_admit(). */
int keyring_admit(struct core *core, const char *key, enum role needed, struct identity *out, struct error *err);

/* The same for a member, which is who may reach into a sandbox. */
int keyring_identify(struct core *core, const char *key, struct tenant_id *out, struct error *err);
