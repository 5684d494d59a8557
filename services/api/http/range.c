#include "services/api/http/range.h"

#include "lib/text.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define UNIT "bytes="

/* A number that is too large lies past the end of any file. */
static int parse_position(const char *text, uint64_t *out)
{
    int r = text_to_u64(text, INT64_MAX, out);
    if (r == -ERANGE)
        *out = INT64_MAX;
    return r == -ERANGE ? 0 : r;
}

int byte_range_parse(const char *header, uint64_t file_bytes, struct byte_range *out)
{
    char first_text[64];
    if (strncasecmp(header, UNIT, strlen(UNIT)) != 0 ||
        text_copy(first_text, sizeof(first_text), header + strlen(UNIT)) < 0)
        return -EINVAL;
    char *last_text = strchr(first_text, '-');
    if (!last_text)
        return -EINVAL;
    *last_text++ = '\0';

    uint64_t first = 0, last = INT64_MAX;
    if (!*first_text) {
        uint64_t suffix_bytes = 0;
        if (parse_position(last_text, &suffix_bytes) < 0)
            return -EINVAL;
        first = file_bytes - MIN(suffix_bytes, file_bytes);
    } else if (parse_position(first_text, &first) < 0 || (*last_text && parse_position(last_text, &last) < 0) ||
               last < first) {
        return -EINVAL;
    }

    if (first >= file_bytes)
        return -ERANGE;
    *out = (struct byte_range){ .offset = first, .size_bytes = MIN(last, file_bytes - 1) - first + 1 };
    return 0;
}
