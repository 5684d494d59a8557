/* Small values at rest: AES-256-GCM. A sealed value is format:1, nonce:12, ciphertext, tag:16. */
#pragma once

#include "lib/buffer.h"
#include "lib/error.h"
#include "lib/reader.h"

#include <protobuf-c/protobuf-c.h>

#define SEAL_KEY_BYTES 32

struct seal_key {
    uint8_t bytes[SEAL_KEY_BYTES];
};

/* `context` says whose value it is, and must be the same to unseal it, so records cannot be swapped.
 * unseal() leaves a NUL past the end. */
int seal(const struct seal_key *key, const char *context, struct span plain, struct buffer *out, struct error *err);
int unseal(const struct seal_key *key, const char *context, struct span sealed, struct buffer *out, struct error *err);
bool seal_opens(const struct seal_key *key, const char *context, struct span sealed);

/* These wipe what they clear. */
void plain_clear(struct buffer *plain);
void seal_key_clear(struct seal_key *key);

/* What is sealed to tell later whether a key is the same. */
#define SEAL_NOTHING ((struct span){ (const uint8_t *)"", 0 })

static inline struct span span_of_field(ProtobufCBinaryData field)
{
    return (struct span){ field.data, field.len };
}

static inline ProtobufCBinaryData field_of_buffer(const struct buffer *buffer)
{
    return (ProtobufCBinaryData){ buffer->size, buffer->data };
}
