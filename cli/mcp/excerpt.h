/* Any bytes as text of a bounded size, for a model. What is not UTF-8, and any control character but a tab or the end
 * of a line, shows as \xNN. It does no I/O. */
#pragma once

#include "lib/buffer.h"
#include "lib/reader.h"

#define CHARACTER_MAX_BYTES 4

/* The size of the text for these bytes. */
size_t excerpt_size(struct span bytes);

/* The longest start and end of the bytes whose text fits, in whole characters. To tell a character that is cut from one
 * that is malformed, they need CHARACTER_MAX_BYTES more than `max_bytes`. */
struct span excerpt_head(struct span bytes, size_t max_bytes);
struct span excerpt_tail(struct span bytes, size_t max_bytes);

/* Returns 0 or -ENOMEM. */
int excerpt_write(struct span bytes, struct buffer *out);
