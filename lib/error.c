#include "lib/error.h"

#include "lib/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A message that was cut to fit must not end in half a character: JSON encoders refuse it. */
static void trim_partial_character(char *text)
{
    size_t size = strlen(text);
    size_t start = size;
    while (start > 0 && size - start < 3 && (text[start - 1] & 0xc0) == 0x80)
        start--;
    if (start > 0 && (text[start - 1] & 0xc0) == 0xc0 && text_utf8_length(text + start - 1, size - start + 1) == 0)
        text[start - 1] = '\0';
}

static void format_message(struct error *err, const char *suffix, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

/* The arguments and the suffix may point into the old message. */
static void format_message(struct error *err, const char *suffix, const char *format, va_list arguments)
{
    char head[sizeof(err->message)];
    char tail[sizeof(err->message)];
    (void)vsnprintf(head, sizeof(head), format, arguments);
    text_copy(tail, sizeof(tail), suffix ? suffix : "");
    text_format(err->message, sizeof(err->message), "%s%s%s", head, suffix ? ": " : "", tail);
    trim_partial_character(err->message);
}

void error_format(struct error *err, enum error_kind kind, int code, const char *format, ...)
{
    char cause[128];
    va_list arguments;
    va_start(arguments, format);
    format_message(err, code ? strerror_r(-code, cause, sizeof(cause)) : NULL, format, arguments);
    va_end(arguments);
    err->kind = kind;
    err->detail_count = 0;
}

void error_prefix(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    format_message(err, err->message, format, arguments);
    va_end(arguments);
}

enum error_kind error_code_kind(int code)
{
    if (code == -ENOSPC || code == -EDQUOT)
        return ERROR_PRECONDITION;
    return code == -ETIMEDOUT ? ERROR_TIMEOUT : ERROR_INTERNAL;
}

void error_add_detail(struct error *err, const char *key, const char *value)
{
    if (err->detail_count == ERROR_DETAILS_MAX)
        return;
    struct error_detail *detail = &err->details[err->detail_count++];
    text_copy(detail->key, sizeof(detail->key), key);
    text_copy(detail->value, sizeof(detail->value), value);
    trim_partial_character(detail->value);
}

const char *error_get_detail(const struct error *err, const char *key)
{
    for (size_t i = 0; i < err->detail_count; i++)
        if (strcmp(err->details[i].key, key) == 0)
            return err->details[i].value;
    return NULL;
}
