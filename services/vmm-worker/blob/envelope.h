/* Bytes as they are stored: a header, and a zstd frame that is either clear or under AES-256-GCM. */
#pragma once

#include "lib/buffer.h"
#include "lib/data_key.h"
#include "lib/reader.h"

#define HASH_BYTES 32

struct hash {
    uint8_t bytes[HASH_BYTES];
};

/* What a tenant's data key gives for the store. Declare with `CLEANUP(sealer_clear)`. All zeros is "in the clear". */
struct sealer {
    bool is_set;
    struct hash naming_key;
    struct hash cipher_key;
    struct hash fingerprint; /* No secret. */
};

extern const struct sealer sealer_none;

/* The key may be NULL, or not set. These return 0 or -ENOMEM. */
int sealer_init(struct sealer *sealer, const struct data_key *key);
void sealer_clear(struct sealer *sealer);

/* SHA-256 of the two in turn, or with a key their HMAC, which tells nothing of them to anyone without it. */
int sealer_hash(const struct sealer *sealer, struct span first, struct span second, struct hash *out);

struct envelope {
    const struct sealer *sealer;
    struct hash label; /* A sealed one opens only under the same label. */
    uint8_t variant;   /* The caller's, in the header. */
};

/* The most that an envelope of so many bytes can take. */
size_t envelope_bound(size_t size);

/* Both replace what `out` held. Opening fills in the variant, and gives -EBADMSG for any damage that it can tell: all
 * of it when sealed, and otherwise the caller's digest must. */
int envelope_close(const struct envelope *envelope, struct span content, struct buffer *out);
int envelope_open(struct envelope *envelope, struct span stored, size_t max_bytes, struct buffer *out);

static inline struct span span_of(const struct buffer *buffer)
{
    return (struct span){ buffer->data, buffer->size };
}
