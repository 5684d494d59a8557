#include "cli/output/size.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <ctype.h>
#include <string.h>

#define DIGITS "0123456789"
#define DIGITS_MAX 15 /* What a double holds exactly. */
#define MIB (1024.0 * 1024.0)

static int unit_parse(const char *text, double *bytes)
{
    static const char letters[] = "bkmgt";
    const char *letter = *text ? strchr(letters, tolower((unsigned char)*text)) : NULL;
    if (!letter)
        return -EINVAL;

    const char *rest = text + 1;
    bool is_long_form = letter != letters && (strcasecmp(rest, "b") == 0 || strcasecmp(rest, "ib") == 0);
    if (*rest && !is_long_form)
        return -EINVAL;
    *bytes = (double)(UINT64_C(1) << (10 * (letter - letters)));
    return 0;
}

int size_parse_mib(const char *text, uint64_t *out)
{
    size_t whole = strspn(text, DIGITS);
    size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    size_t length = whole + (fraction ? 1 + fraction : 0);
    double unit_bytes = 0;
    if (whole == 0 || whole + fraction > DIGITS_MAX || unit_parse(text + length, &unit_bytes) < 0)
        return -EINVAL;

    double mib = strtod(text, NULL) * unit_bytes / MIB;
    if (mib <= 0)
        return -EINVAL;
    if (mib > UINT32_MAX)
        return -ERANGE;
    uint64_t truncated = (uint64_t)mib;
    *out = truncated + (mib > (double)truncated);
    return 0;
}

struct size_text size_format(uint64_t size_bytes)
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
    double size = (double)size_bytes;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < ARRAY_SIZE(units); unit++)
        size /= 1024;

    struct size_text out;
    (void)text_format(out.text, sizeof out.text, "%.*f %s", size == (double)(uint64_t)size ? 0 : 1, size, units[unit]);
    return out;
}
