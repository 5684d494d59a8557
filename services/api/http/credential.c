#include "services/api/http/credential.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/keyring.h"
#include "services/api/core/session.h"
#include "services/api/http/list.h"

#include <ctype.h>
#include <string.h>

static bool skip_prefix(struct reader *text)
{
    static const char *const prefixes[] = { SESSION_TOKEN_PREFIX, API_KEY_PREFIX };

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        size_t size = strlen(prefixes[i]);
        if (text->left >= size && memcmp(text->next, prefixes[i], size) == 0)
            return reader_skip(text, size);
    }
    return false;
}

static bool starts_with_credential(struct reader text)
{
    /* A token has more. */
    struct span digits;
    if (!skip_prefix(&text) || !reader_span(&text, API_KEY_DIGITS, &digits))
        return false;
    for (size_t i = 0; i < digits.size; i++)
        if (!isxdigit(digits.data[i]))
            return false;
    return true;
}

bool credential_is_within(struct span text)
{
    for (struct reader rest = reader_of(text.data, text.size); rest.left > 0; reader_skip(&rest, 1))
        if (starts_with_credential(rest))
            return true;
    return false;
}

struct protocol_offer protocol_offer_parse(const char *header)
{
    struct protocol_offer offer = { 0 };
    struct reader list = header_list_of(header);
    for (struct span item; header_list_next(&list, &item);) {
        struct reader start = reader_of(item.data, item.size);
        char *place = skip_prefix(&start) ? offer.credential : offer.answer;
        if (!*place && item.size < CREDENTIAL_SIZE)
            memcpy(place, item.data, item.size);
    }
    if (!offer.answer[0])
        text_copy(offer.answer, sizeof(offer.answer), offer.credential);
    return offer;
}
