/* Who may use a sandbox's daemon: the bearer of its token, or of a URL that was signed with it. */
#pragma once

#include "services/api/e2b/request.h"

/* Also sets request->user. */
int envd_admit(struct e2b_request *request, struct error *err);

/* For a signed URL that names no sandbox: tries the token of each. */
int envd_find_signer(const struct e2b_request *request, struct sandbox_id *out, struct error *err);

/* The user in `Authorization: Basic`, which is no credential. It lies in the arena. */
int envd_user_parse(const char *header, struct arena *arena, const char **out, struct error *err);
