#include "lib/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"

int text_format(char *out, size_t size, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int wanted = vsnprintf(out, size, format, arguments);
    va_end(arguments);
    return wanted < 0 || (size_t)wanted >= size ? -ENAMETOOLONG : 0;
}

int text_copy(char *out, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);
    int r = text[length] ? -ENAMETOOLONG : 0;
    memmove(out, text, length);
    out[length] = '\0';
    return r;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t size = strlen(prefix);
    return strncmp(text, prefix, size) == 0 ? text + size : NULL;
}

int text_to_u64(const char *text, uint64_t max, uint64_t *out)
{
    if (!*text || text[strspn(text, DIGITS)])
        return -EINVAL;
    uint64_t value = 0;
    for (; *text; text++)
        if (__builtin_mul_overflow(value, 10, &value) || __builtin_add_overflow(value, *text - '0', &value))
            return -ERANGE;
    if (value > max)
        return -ERANGE;
    *out = value;
    return 0;
}

static uint64_t unit_ms(const char *unit)
{
    static const struct {
        const char *name;
        uint64_t ms;
    } units[] = { { "s", 1000 }, { "m", 60000 }, { "h", 3600000 }, { "d", 86400000 } };
    for (size_t i = 0; i < sizeof(units) / sizeof(units[0]); i++)
        if (strcmp(unit, units[i].name) == 0)
            return units[i].ms;
    return 0;
}

int text_to_duration_ms(const char *text, uint64_t *out)
{
    size_t whole_digits = strspn(text, DIGITS);
    bool has_point = text[whole_digits] == '.';
    const char *fraction = text + whole_digits + has_point;
    size_t fraction_digits = strspn(fraction, DIGITS);
    uint64_t scale = unit_ms(fraction + fraction_digits);
    if (whole_digits == 0 || whole_digits > 9 || (has_point && fraction_digits == 0) || scale == 0)
        return -EINVAL;

    /* Long multiplication from the last digit, rounding up at each step, is exact for any number of digits. */
    uint64_t total = 0;
    for (size_t i = fraction_digits; i > 0; i--)
        total = (total + (uint64_t)(fraction[i - 1] - '0') * scale + 9) / 10;
    uint64_t whole = 0;
    for (size_t i = 0; i < whole_digits; i++)
        whole = whole * 10 + (uint64_t)(text[i] - '0');
    total += whole * scale;

    if (total == 0)
        return -EINVAL;
    *out = total;
    return 0;
}

void text_hex(const void *bytes, size_t size, char *out)
{
    static const char digits[] = DIGITS "abcdef";
    const uint8_t *in = bytes;
    for (size_t i = 0; i < size; i++) {
        out[2 * i] = digits[in[i] >> 4];
        out[2 * i + 1] = digits[in[i] & 0x0f];
    }
    out[2 * size] = '\0';
}

/* Of a character of two bytes or more. */
static uint32_t point_decode(const uint8_t *in, size_t length)
{
    uint32_t point = in[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++)
        point = point << 6 | (in[i] & 0x3fU);
    return point;
}

size_t text_utf8_length(const void *bytes, size_t size)
{
    static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
    const uint8_t *in = bytes;
    if (size == 0)
        return 0;
    if (in[0] < 0x80)
        return 1;
    if (in[0] < 0xc0 || in[0] >= 0xf8)
        return 0;

    size_t length = 2U + (in[0] >= 0xe0) + (in[0] >= 0xf0);
    if (length > size)
        return 0;
    for (size_t i = 1; i < length; i++)
        if ((in[i] & 0xc0) != 0x80)
            return 0;
    uint32_t point = point_decode(in, length);
    bool is_surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[length] || point > 0x10ffff || is_surrogate ? 0 : length;
}

/* `character` is valid UTF-8. */
static bool is_control(const uint8_t *character, size_t length)
{
    static const struct {
        uint32_t first, last;
    } controls[] = {
        { 0x00, 0x1f },     { 0x7f, 0x9f },     /* C0, DEL and C1, which terminals act on. */
        { 0x061c, 0x061c }, { 0x200e, 0x200f }, /* Marks of direction. */
        { 0x2028, 0x202e },                     /* Separators of lines; embeddings and overrides of direction. */
        { 0x2066, 0x2069 },                     /* Isolates of direction. */
    };
    uint32_t point = length == 1 ? character[0] : point_decode(character, length);
    for (size_t i = 0; i < sizeof(controls) / sizeof(controls[0]); i++)
        if (point >= controls[i].first && point <= controls[i].last)
            return true;
    return false;
}

char *text_escape(const void *bytes, size_t size, char *out, size_t out_size)
{
    const uint8_t *in = bytes;
    size_t used = 0;
    for (size_t i = 0; i < size;) {
        size_t length = text_utf8_length(in + i, size - i);
        bool is_plain = length > 0 && !is_control(in + i, length);
        size_t needed = is_plain ? length : 4;
        if (used + needed >= out_size)
            break;
        if (is_plain)
            memcpy(out + used, in + i, length);
        else
            text_format(out + used, needed + 1, "\\x%02x", in[i]);
        used += needed;
        i += is_plain ? length : 1;
    }
    out[used] = '\0';
    return out;
}
