#include "lib/reader.h"

#include <endian.h>
#include <string.h>

struct reader reader_of(const void *bytes, size_t size)
{
    return (struct reader){ bytes, size };
}

bool reader_span(struct reader *reader, size_t size, struct span *out)
{
    const uint8_t *start = reader->next;
    if (!reader_skip(reader, size))
        return false;
    *out = (struct span){ start, size };
    return true;
}

bool reader_skip(struct reader *reader, size_t size)
{
    if (size > reader->left)
        return false;
    /* An empty reader may be NULL, to which not even 0 may be added. */
    if (size > 0)
        reader->next += size;
    reader->left -= size;
    return true;
}

static bool reader_copy(struct reader *reader, void *out, size_t size)
{
    struct span span;
    if (!reader_span(reader, size, &span))
        return false;
    memcpy(out, span.data, size);
    return true;
}

bool reader_u32(struct reader *reader, uint32_t *out)
{
    if (!reader_copy(reader, out, sizeof(*out)))
        return false;
    *out = le32toh(*out);
    return true;
}

bool reader_u64(struct reader *reader, uint64_t *out)
{
    if (!reader_copy(reader, out, sizeof(*out)))
        return false;
    *out = le64toh(*out);
    return true;
}

bool reader_big_endian(struct reader *reader, size_t size, uint32_t *out)
{
    struct span span;
    if (!reader_span(reader, size, &span))
        return false;
    *out = 0;
    for (size_t i = 0; i < size; i++)
        *out = *out << 8 | span.data[i];
    return true;
}

bool reader_counted(struct reader *reader, size_t length_size, struct span *out)
{
    struct reader rest = *reader;
    uint32_t length;
    if (!reader_big_endian(&rest, length_size, &length) || !reader_span(&rest, length, out))
        return false;
    *reader = rest;
    return true;
}

void reader_seek(struct reader *reader, uint8_t byte)
{
    const uint8_t *found = reader->left > 0 ? memchr(reader->next, byte, reader->left) : NULL;
    reader_skip(reader, found ? (size_t)(found - reader->next) : reader->left);
}
