/* The bounded cursor for hostile bytes. A read that does not fit returns false and consumes nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct span {
    const uint8_t *data;
    size_t size;
};

struct reader {
    const uint8_t *next;
    size_t left;
};

struct reader reader_of(const void *bytes, size_t size);
bool reader_span(struct reader *reader, size_t size, struct span *out);
bool reader_skip(struct reader *reader, size_t size);

/* Little-endian. */
bool reader_u32(struct reader *reader, uint32_t *out);
bool reader_u64(struct reader *reader, uint64_t *out);

/* Big-endian, of 1 to 4 bytes, as network protocols have it: a number, or a length and that many bytes. */
bool reader_big_endian(struct reader *reader, size_t size, uint32_t *out);
bool reader_counted(struct reader *reader, size_t length_size, struct span *out);

/* Moves to the next occurrence of the byte, or to the end. */
void reader_seek(struct reader *reader, uint8_t byte);
