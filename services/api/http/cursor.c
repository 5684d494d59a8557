#include "services/api/http/cursor.h"

#include "lib/digest.h"
#include "lib/text.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>

#define CURSOR_PREFIX "pc1_"

/* A cursor is pc1_NUMBER-HEX.CHECK. It grants nothing, so the check is only against damage and mix-ups. */
void page_cursor_format(const char *list, const struct page_position *position, char out[PAGE_CURSOR_SIZE])
{
    char id_hex[2 * sizeof(position->id) + 1];
    text_hex(position->id, strlen(position->id), id_hex);
    char checked[PAGE_CURSOR_SIZE];
    (void)text_format(checked, sizeof(checked), "%" PRIu64 " %s %s", position->number, id_hex, list);
    (void)text_format(out, PAGE_CURSOR_SIZE, CURSOR_PREFIX "%" PRIu64 "-%s.%.16s", position->number, id_hex,
                      digest_of(checked, strlen(checked)).hex);
}

int page_cursor_parse(const char *list, const char *text, struct page_position *out)
{
    struct page_position position = { 0 };
    char number[24] = "", id_hex[PAGE_CURSOR_SIZE] = "";
    if (sscanf(text, CURSOR_PREFIX "%23[0-9]-%319[0-9a-f]", number, id_hex) < 1 ||
        text_to_u64(number, INT64_MAX, &position.number) < 0)
        return -EINVAL;
    if (strlen(id_hex) % 2 != 0 || strlen(id_hex) / 2 >= sizeof(position.id) ||
        !OPENSSL_hexstr2buf_ex((unsigned char *)position.id, sizeof(position.id), NULL, id_hex, '\0'))
        return -EINVAL;

    char again[PAGE_CURSOR_SIZE];
    page_cursor_format(list, &position, again);
    if (strcmp(again, text) != 0)
        return -EINVAL;
    *out = position;
    return 0;
}
