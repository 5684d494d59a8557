/* NATS's own forms of Ed25519 keys, and the tokens that they sign. */
#pragma once

#include <jansson.h>
#include <stdint.h>

enum nkey_kind { NKEY_ACCOUNT = 0, NKEY_OPERATOR = 14 << 3, NKEY_USER = 20 << 3 };

#define NKEY_SEED_BYTES 32

struct nkey {
    enum nkey_kind kind;
    uint8_t seed[NKEY_SEED_BYTES];
};

struct nkey_text {
    char text[64];
};

struct nkey nkey_new(enum nkey_kind kind);
struct nkey_text nkey_public(const struct nkey *key);
struct nkey_text nkey_seed(const struct nkey *key);

/* A JWT in which the issuer says `claims` of the subject. It takes the reference to `claims`, and gives a string, or
 * NULL without memory. */
json_t *nkey_vouch(const struct nkey *issuer, const struct nkey *subject, const char *name, json_t *claims);
