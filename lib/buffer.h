/* A growable byte queue: append at the back, consume from the front. Its owner bounds it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Declare as `CLEANUP(buffer_clear) struct buffer b = { 0 };`. The content is data[0] to data[size - 1]. */
struct buffer {
    uint8_t *data;
    size_t size;
    uint8_t *block;
    size_t capacity;
};

/* These return 0 or -ENOMEM. buffer_printf() leaves a NUL past the end. */
int buffer_append(struct buffer *buffer, const void *bytes, size_t size);
int buffer_printf(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Room for `size` more bytes, or NULL. Fill some of it, then call buffer_commit(). */
uint8_t *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_commit(struct buffer *buffer, size_t size);

void buffer_consume(struct buffer *buffer, size_t size);

/* Frees the memory. The buffer can be used again. */
void buffer_clear(struct buffer *buffer);
