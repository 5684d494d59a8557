/* Sets of chunks' names. */
#include "services/vmm-worker/blob/internal.h"

#include <stdlib.h>
#include <string.h>

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct hash));
}

bool hash_parse_end(const char *name, struct hash *out)
{
    static const char digits[] = "0123456789abcdef";
    size_t length = 2 * sizeof out->bytes;
    const char *hex = strlen(name) < length ? "" : name + strlen(name) - length;
    if (strspn(hex, digits) != length)
        return false;
    for (size_t i = 0; i < sizeof out->bytes; i++)
        out->bytes[i] =
            (uint8_t)((strchr(digits, hex[2 * i]) - digits) << 4 | (strchr(digits, hex[2 * i + 1]) - digits));
    return true;
}

size_t hashes_count(const struct buffer *set)
{
    return set->size / sizeof(struct hash);
}

void hashes_sort(struct buffer *set)
{
    struct hash *hashes = (struct hash *)set->data;
    if (set->size == 0)
        return;
    qsort(hashes, hashes_count(set), sizeof *hashes, compare);
    size_t kept = 1;
    for (size_t i = 1; i < hashes_count(set); i++)
        if (compare(&hashes[i], &hashes[kept - 1]) != 0)
            hashes[kept++] = hashes[i];
    set->size = kept * sizeof *hashes;
}

ssize_t hashes_find(const struct buffer *set, const struct hash *hash)
{
    const struct hash *found = set->size ? bsearch(hash, set->data, hashes_count(set), sizeof *hash, compare) : NULL;
    return found ? found - (const struct hash *)set->data : -1;
}
