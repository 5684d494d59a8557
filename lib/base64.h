/* Standard, padded base64 with no line breaks, from OpenSSL. Both append to `out`, with a NUL past its end. */
#pragma once

#include "lib/buffer.h"

/* Returns 0 or -ENOMEM. */
int base64_encode(const void *bytes, size_t size, struct buffer *out);

/* Returns -EINVAL for anything but that form. */
int base64_decode(const char *text, size_t size, struct buffer *out);
