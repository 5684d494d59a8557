#include "services/api/native/page.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/native/field.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <string.h>
#include <sys/param.h>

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

int page_parse(const struct request *request, const char *list, struct page *out, struct error *err)
{
    uint64_t limit = 0;
    int r = request_query_number(request, "limit", UINT16_MAX, &limit, err);
    if (r < 0)
        return r;
    struct page page = { .list = list, .limit = limit ? MIN(limit, PAGE_MAX_LIMIT) : PAGE_DEFAULT_LIMIT };
    const char *cursor = http_query(request->http, "cursor");
    if (cursor && page_cursor_parse(list, cursor, &page.after) < 0)
        return field_refuse(err, "cursor", "is not a next_cursor of this list");
    *out = page;
    return 0;
}

json_t *page_to_json(const struct page *page, json_t *data, const struct page_position *next)
{
    char cursor[PAGE_CURSOR_SIZE];
    if (next)
        page_cursor_format(page->list, next, cursor);
    return json_pack("{so ss?}", "data", data, "next_cursor", next ? cursor : NULL);
}

int page_reply(struct request *request, const struct page *page, json_t *data, const struct page_position *next,
               struct error *err)
{
    return request_reply(request, 200, page_to_json(page, data, next), err);
}
