/* The operator's file of keys. It holds one or, around a rotation, several: the last is the newest. */
#pragma once

#include "lib/digest.h"
#include "lib/seal.h"

#define MASTER_KEYS_MAX 4

struct master_keys {
    size_t count;
    struct seal_key keys[MASTER_KEYS_MAX];
};

/* Each key is 64 hex digits, with white space between. */
int master_keys_parse(const char *text, struct master_keys *out);
int master_keys_read(const char *path, struct master_keys *out, struct error *err);
void master_keys_clear(struct master_keys *masters);

/* Writes a file with one new key, unless the file is there. */
int master_keys_offer(const char *path, struct error *err);

const struct seal_key *master_keys_last(const struct master_keys *masters);

/* Names the last key without giving it away. */
struct digest master_keys_digest(const struct master_keys *masters);
