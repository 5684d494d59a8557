#include "cli/mcp/excerpt.h"

#include "lib/text.h"

#define ESCAPE_BYTES 4

/* Takes a character or a stray byte, and returns the size of its text. 0 at the end. */
static size_t character_take(struct reader *in, struct span *out)
{
    if (in->left == 0)
        return 0;
    size_t length = text_utf8_length(in->next, in->left);
    uint8_t first = *in->next;
    bool is_plain = length > 0 && ((first >= ' ' && first != 0x7f) || first == '\t' || first == '\n' || first == '\r');
    (void)reader_span(in, is_plain ? length : 1, out);
    return is_plain ? length : ESCAPE_BYTES;
}

size_t excerpt_size(struct span bytes)
{
    struct reader in = reader_of(bytes.data, bytes.size);
    size_t size = 0;
    while (in.left > 0)
        size += character_take(&in, &(struct span){ 0 });
    return size;
}

struct span excerpt_head(struct span bytes, size_t max_bytes)
{
    struct reader in = reader_of(bytes.data, bytes.size);
    struct span head = { bytes.data, 0 };
    for (size_t size = 0; in.left > 0 && (size += character_take(&in, &(struct span){ 0 })) <= max_bytes;)
        head.size = bytes.size - in.left;
    return head;
}

struct span excerpt_tail(struct span bytes, size_t max_bytes)
{
    struct reader in = reader_of(bytes.data, bytes.size);
    for (size_t size = excerpt_size(bytes); size > max_bytes;)
        size -= character_take(&in, &(struct span){ 0 });
    return (struct span){ in.next, in.left };
}

int excerpt_write(struct span bytes, struct buffer *out)
{
    struct reader in = reader_of(bytes.data, bytes.size);
    struct span character;
    int r = 0;
    for (size_t size = 0; r == 0 && (size = character_take(&in, &character)) > 0;)
        r = size == character.size ? buffer_append(out, character.data, size)
                                   : buffer_printf(out, "\\x%02x", *character.data);
    return r;
}
