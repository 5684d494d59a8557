/* A change to a layout, as the bytes of a BlobIndex. */
#pragma once

#include "services/vmm-worker/blob/layout.h"

#define INDEX_MAX_BYTES ((size_t)64 << 20)

/* Whether it is fit to be one part of a path: up to `size` - 1 of A-Za-z0-9._-, and no dot first. */
bool word_is_plain(const char *word, size_t size);

/* `parent` is NULL for none. `out` is for packed_clear(). Returns 0 or -ENOMEM. */
int index_encode(const struct layout *change, const struct hash *parent, ProtobufCBinaryData *out);

/* Fills an empty layout. Returns 1 with a parent, 0 without, or -EBADMSG, or -EPROTO for another format. */
int index_decode(struct span bytes, struct layout *change, struct hash *parent);
