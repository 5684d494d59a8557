/* Hides the secrets that a server echoes. A mask is as long as its secret, so lengths stay true. No I/O. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SECRETS_MAX 128

/* Each secret that has been sent, in each form that it was sent in. The one longest unused gives way. */
struct secrets {
    size_t count;
    char *texts[SECRETS_MAX];
};

/* Returns 0 or -ENOMEM. A text of fewer than four bytes is not kept: masking it would ruin every reply. */
int secrets_add(struct secrets *secrets, const char *text);
void secrets_clear(struct secrets *secrets);

void mask_apply(const struct secrets *secrets, void *bytes, size_t size);

/* How many of the last bytes could be the start of a secret, and so must wait for those that follow. */
size_t mask_undecided(const struct secrets *secrets, const uint8_t *bytes, size_t size);
