#include "lib/buffer.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SMALLEST_BYTES 256

uint8_t *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (size > SIZE_MAX / 4 - buffer->size)
        return NULL;
    size_t needed = buffer->size + size;
    size_t consumed = buffer->block ? (size_t)(buffer->data - buffer->block) : 0;
    if (buffer->block && consumed + needed <= buffer->capacity)
        return buffer->data + buffer->size;

    if (consumed > 0) {
        memmove(buffer->block, buffer->data, buffer->size);
        buffer->data = buffer->block;
    }
    /* Keep slack in proportion to the content, so that moving it stays linear overall. */
    size_t capacity = needed + buffer->size / 2;
    if (!buffer->block || capacity > buffer->capacity) {
        capacity = capacity < SMALLEST_BYTES ? SMALLEST_BYTES : capacity;
        uint8_t *block = realloc(buffer->block, capacity);
        if (!block)
            return NULL;
        buffer->block = buffer->data = block;
        buffer->capacity = capacity;
    }
    return buffer->data + buffer->size;
}

void buffer_commit(struct buffer *buffer, size_t size)
{
    buffer->size += size;
    assert(buffer->size <= buffer->capacity);
}

int buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size == 0)
        return 0;
    uint8_t *room = buffer_reserve(buffer, size);
    if (!room)
        return -ENOMEM;
    memcpy(room, bytes, size);
    buffer_commit(buffer, size);
    return 0;
}

int buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    uint8_t *room = size < 0 ? NULL : buffer_reserve(buffer, (size_t)size + 1);
    if (!room)
        return -ENOMEM;
    va_start(arguments, format);
    (void)vsnprintf((char *)room, (size_t)size + 1, format, arguments);
    va_end(arguments);
    buffer_commit(buffer, (size_t)size);
    return 0;
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    assert(size <= buffer->size);
    buffer->size -= size;
    buffer->data = buffer->size > 0 ? buffer->data + size : buffer->block;
}

void buffer_clear(struct buffer *buffer)
{
    free(buffer->block);
    *buffer = (struct buffer){ 0 };
}
