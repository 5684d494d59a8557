/* API keys: the `keys` bucket, mirrored. Only their hashes are stored anywhere. */
#pragma once

#include "services/api/core/core.h"

int keyring_start(struct bus *bus, struct mirror **out, struct error *err);

/* Whether the text is the prefix and then that many lower-case hex digits. */
bool credential_has_form(const char *text, const char *prefix, size_t digit_count);

#define API_KEY_PREFIX "e2b_"
#define API_KEY_DIGITS 40

/* A key that is NULL, malformed or unknown is ERROR_UNAUTHORIZED. */
int keyring_identify(struct core *core, const char *key, struct tenant_id *out, struct error *err);

/* The same, but a key that is only a tenant's is ERROR_FORBIDDEN. */
int keyring_admit_operator(struct core *core, const char *key, struct error *err);
