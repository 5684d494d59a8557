/* Secrets at rest: AES-256-GCM under the master key. A sealed value is format:1, nonce:12, ciphertext, tag:16. */
#pragma once

#include "lib/buffer.h"
#include "lib/error.h"
#include "lib/reader.h"

struct master_key {
    uint8_t bytes[32];
};

/* The file holds 64 hex digits. */
int master_key_read(const char *path, struct master_key *out, struct error *err);

/* Reads master.key in the directory, making it first if it is not there. */
int master_key_ensure(const char *directory, struct master_key *out, struct error *err);

/* `context` says whose value it is, and must be the same to unseal it, so rows cannot be swapped. */
int seal(const struct master_key *key, const char *context, struct span plain, struct buffer *out, struct error *err);
int unseal(const struct master_key *key, const char *context, struct span sealed, struct buffer *out,
           struct error *err);
