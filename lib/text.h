/* Bounded operations on strings. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Some editors put it before UTF-8. */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Always terminates `out`. Returns -ENAMETOOLONG if the text was cut. */
int text_format(char *out, size_t size, const char *format, ...) __attribute__((format(printf, 3, 4)));
int text_copy(char *out, size_t size, const char *text);

/* Returns what follows the prefix, or NULL if the text does not start with it. */
const char *text_after(const char *text, const char *prefix);

/* Decimal digits only. Returns -EINVAL, or -ERANGE above `max`. */
int text_to_u64(const char *text, uint64_t max, uint64_t *out);

/* A positive decimal number and one unit of s, m, h or d: "30s", "1.5m". At most 9 digits before the point.
 * Rounds up to a millisecond. Returns -EINVAL. */
int text_to_duration_ms(const char *text, uint64_t *out);

/* `out` holds 2 * size + 1 bytes. Lower case. */
void text_hex(const void *bytes, size_t size, char *out);

/* The length of the valid UTF-8 character at the start of the bytes, or 0. */
size_t text_utf8_length(const void *bytes, size_t size);

/* Makes bytes safe for a terminal or a log: controls and invalid UTF-8 become \xNN. Cuts to fit; returns `out`. */
char *text_escape(const void *bytes, size_t size, char *out, size_t out_size);
