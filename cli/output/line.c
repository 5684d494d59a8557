#include "cli/output/line.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <limits.h>
#include <locale.h>
#include <string.h>
#include <wchar.h>

/* NULL without memory. */
static char *escape(const char *text)
{
    size_t size = strlen(text);
    char *safe = malloc(4 * size + 1);
    return safe ? text_escape(text, size, safe, 4 * size + 1) : NULL;
}

void line_vwrite(FILE *stream, const char *before, const char *after, const char *format, va_list arguments)
{
    CLEANUP(freep) char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    CLEANUP(freep) char *safe = text ? escape(text) : NULL;
    (void)fprintf(stream, "%s%s%s", before, safe ? safe : "(out of memory)", after);
}

void line_write(FILE *stream, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    line_vwrite(stream, "", "", format, arguments);
    va_end(arguments);
}

int line_width(const char *text)
{
    /* The text is UTF-8, whatever the user's locale is. */
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t usual = uselocale(utf8);

    CLEANUP(freep) char *safe = escape(text);
    int width = 0;
    for (const char *at = safe; at && *at;) {
        size_t length = text_utf8_length(at, strnlen(at, MB_LEN_MAX));
        wchar_t character = 0;
        int columns = mbrtowc(&character, at, length, &(mbstate_t){ 0 }) == length ? wcwidth(character) : -1;
        /* A character that is newer than the C library. */
        width += columns < 0 ? 1 : columns;
        at += length;
    }
    uselocale(usual);
    return width;
}
