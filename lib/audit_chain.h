/* The form of a sandbox's audit log, for the worker that writes it and for whoever checks it.
 *
 * A record is a JSON object with `sandbox_id`, `seq` (from 1), `prev_hash` and `hash`. Its hash is the SHA-256, in hex,
 * of the object without `hash`, written with sorted keys and no spaces. The first record's `prev_hash` is 64 zeros,
 * except in a fork, where it has `parent_id` and `parent_seq`, and its `prev_hash` is the hash of that record.
 *
 * The seal vouches for both ends: `sandbox_id`, `first_seq` (which pruning moves), `last_seq`,
 * `last_hash`, `intact` and `public_key`. Its `signature` is Ed25519, in hex, of the object without `signature`,
 * written in the same way. */
#pragma once

#include "lib/digest.h"
#include "lib/error.h"

#include <jansson.h>
#include <openssl/evp.h>
#include <stdbool.h>

#define AUDIT_FIRST_PREV_HASH "0000000000000000000000000000000000000000000000000000000000000000"

/* A public key is 64 hex digits, and a newline in this file of worker.state_dir. */
#define AUDIT_PUBLIC_KEY_FILE "audit.pub"
#define AUDIT_PUBLIC_KEY_SIZE 65

/* These return 0 or a negative errno. */
int audit_record_hash(const json_t *record, struct digest *out);
int audit_public_key(EVP_PKEY *key, char out[AUDIT_PUBLIC_KEY_SIZE]);

/* Adds `public_key` and `signature`. */
int audit_seal_sign(json_t *seal, EVP_PKEY *key);
bool audit_seal_is_signed(const json_t *seal, const char *public_key);

/* Declare as `struct audit_check check = { .sandbox_id = id };`, give it every record in order, and then the seal that
 * came with the last. Failures are ERROR_INVALID, and say what is wrong and where. */
struct audit_check {
    const char *sandbox_id;
    uint64_t count;
    uint64_t first_seq;
    uint64_t last_seq;
    char last_hash[2 * DIGEST_BYTES + 1];
};

int audit_check_record(struct audit_check *check, const json_t *record, struct error *err);

/* With a NULL key it trusts the seal's own, which shows damage but not a forger who signs with another key. */
int audit_check_seal(const struct audit_check *check, const json_t *seal, const char *public_key, struct error *err);
