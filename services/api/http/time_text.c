#include "services/api/http/time_text.h"

#include <ctype.h>
#include <errno.h>
#include <time.h>

int time_text_parse(const char *text, int64_t *out_ms)
{
    struct tm at = { 0 }, zone = { 0 };
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &at);
    if (!rest)
        return -EINVAL;
    int64_t ms = 0;
    if (*rest == '.')
        for (int64_t weight = 100; isdigit((unsigned char)*++rest); weight /= 10)
            ms += weight * (*rest - '0');
    rest = strptime(rest, "%z", &zone);
    if (!rest || *rest)
        return -EINVAL;
    *out_ms = ((int64_t)timegm(&at) - zone.tm_gmtoff) * 1000 + ms;
    return 0;
}
