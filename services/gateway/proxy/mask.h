/* Hides the secrets that a server echoes. A mask is as long as its secret, so lengths stay true. No I/O. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Twice what the most grants need, at nine forms each. */
#define SECRETS_MAX 576

/* Each secret that has been sent, in each form that it was sent in. The one longest unused gives way. */
struct secrets {
    size_t count;
    char *texts[SECRETS_MAX];
};

/* Returns 0 or -ENOMEM. A text of fewer than four bytes is not kept: masking it would ruin every reply. */
int secrets_add(struct secrets *secrets, const char *text);
void secrets_clear(struct secrets *secrets);

void mask_apply(const struct secrets *secrets, void *bytes, size_t size);

/* How many of the last bytes must wait for those that follow. That does not depend on whether they match, or a guest
 * could try a secret's bytes one at a time. A line's end releases them, so streamed events are not held up. */
size_t mask_undecided(const struct secrets *secrets, const uint8_t *bytes, size_t size);
