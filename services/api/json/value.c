#include "services/api/json/value.h"

#include "lib/base64.h"
#include "lib/text.h"

#include <string.h>
#include <time.h>

#define YEAR_0_MS (-62167219200000LL)
#define YEAR_10000_MS 253402300800000LL

json_t *value_time(int64_t unix_ms)
{
    if (unix_ms == 0 || unix_ms < YEAR_0_MS || unix_ms >= YEAR_10000_MS)
        return json_null();
    int ms = (int)((unix_ms - YEAR_0_MS) % 1000);
    time_t seconds = (unix_ms - ms) / 1000;
    struct tm at;
    if (!gmtime_r(&seconds, &at))
        return json_null();
    return json_sprintf("%04d-%02d-%02dT%02d:%02d:%02d.%03dZ", at.tm_year + 1900, at.tm_mon + 1, at.tm_mday, at.tm_hour,
                        at.tm_min, at.tm_sec, ms);
}

json_t *value_bytes(const void *bytes, size_t size)
{
    static const char replacement[] = "\xef\xbf\xbd";
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    for (size_t at = 0; at < size;) {
        const char *next = (const char *)bytes + at;
        size_t length = *next ? text_utf8_length(next, size - at) : 0;
        if (buffer_append(&text, length ? next : replacement, length ? length : strlen(replacement)) < 0)
            return NULL;
        at += length ? length : 1;
    }
    return json_stringn(text.size > 0 ? (const char *)text.data : "", text.size);
}

json_t *value_text(const char *text)
{
    json_t *valid = json_string(text);
    return valid ? valid : value_bytes(text, strlen(text));
}

json_t *value_text_or_null(const char *text)
{
    return text[0] ? value_text(text) : json_null();
}

json_t *value_base64(const void *bytes, size_t size)
{
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    if (size > 0 && base64_encode(bytes, size, &text) < 0)
        return NULL;
    return json_stringn_nocheck(size > 0 ? (const char *)text.data : "", text.size);
}

json_t *value_u64(uint64_t number)
{
    return json_integer(number > INT64_MAX ? INT64_MAX : (json_int_t)number);
}

json_t *value_object(const struct member *members, size_t count)
{
    CLEANUP(json_decrefp) json_t *object = json_object();
    bool is_whole = true;
    for (size_t i = 0; i < count; i++) {
        if (!members[i].name)
            json_decref(members[i].value);
        else if (json_object_set_new(object, members[i].name, members[i].value) < 0)
            is_whole = false;
    }
    return is_whole ? TAKE(object) : NULL;
}
