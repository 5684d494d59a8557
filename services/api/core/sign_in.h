/* Sign-in codes. One stands for an API key, once and briefly, so that a link need not hold the key.
 * The bus keeps the key sealed under the code, and never sees the code. */
#pragma once

#include "lib/buffer.h"
#include "services/api/core/core.h"

#define SIGN_IN_CODE_DIGITS 64

struct sign_in_code {
    char text[SIGN_IN_CODE_DIGITS + 1];
};

int sign_in_offer(struct core *core, const char *key, uint64_t expires_at_ms, struct sign_in_code *out,
                  struct error *err);

/* Gives the key as a string, for plain_clear(). A code that is unknown, used or too old is ERROR_UNAUTHORIZED. */
int sign_in_redeem(struct core *core, const char *code, struct buffer *key, struct error *err);
