#include "lib/url_path.h"

#include "lib/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define DECODINGS_MAX 3

static bool is_under(const char *path, const char *prefix, int (*compare)(const char *, const char *, size_t))
{
    size_t size = strlen(prefix);
    if (size > 0 && prefix[size - 1] == '/')
        size--;
    return compare(path, prefix, size) == 0 && (path[size] == '\0' || path[size] == '/');
}

/* In place. Returns whether anything changed. A NUL becomes another control, so that it hides nothing. */
static bool percent_decode(char *text)
{
    char *out = text;
    const char *in = text;
    for (; *in; out++) {
        if (in[0] == '%' && isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2])) {
            long byte = strtol((const char[]){ in[1], in[2], '\0' }, NULL, 16);
            *out = (char)(byte ? byte : 1);
            in += 3;
        } else {
            *out = *in++;
        }
    }
    *out = '\0';
    return out != in;
}

static bool is_text(const char *text)
{
    for (size_t left = strlen(text), length; left > 0; text += length, left -= length) {
        length = text_utf8_length(text, left);
        if (length == 0 || iscntrl((unsigned char)*text))
            return false;
    }
    return true;
}

/* The path as the most liberal server reads it: decoded again and again, with backslashes as slashes, and without
 * empty segments or ;parameters. False if it may climb, or cannot be read with confidence. */
static bool path_fold(const char *path, char out[URL_PATH_SIZE])
{
    char decoded[URL_PATH_SIZE];
    if (*path != '/' || text_copy(decoded, sizeof(decoded), path) < 0)
        return false;
    for (int round = 0; percent_decode(decoded); round++)
        if (round == DECODINGS_MAX)
            return false;
    if (!is_text(decoded) || strcasestr(decoded, "%u"))
        return false;

    char *end = out;
    char *position = NULL;
    for (char *segment = strtok_r(decoded, "/\\", &position); segment; segment = strtok_r(NULL, "/\\", &position)) {
        size_t size = strcspn(segment, ";?#");
        /* Windows drops final dots and spaces. */
        if (size > 0 && strspn(segment, ". ") >= size)
            return false;
        if (size > 0) {
            *end++ = '/';
            end = mempcpy(end, segment, size);
        }
    }
    *end = '\0';
    return true;
}

bool url_path_is_plain(const char *path)
{
    char folded[URL_PATH_SIZE];
    return !strpbrk(path, "%;\\ ?#") && !strstr(path, "//") && path_fold(path, folded);
}

bool url_path_is_plainly_under(const char *path, const char *prefix)
{
    return url_path_is_plain(path) && is_under(path, prefix, strncmp);
}

bool url_path_stays_under(const char *path, const char *prefix)
{
    char folded[URL_PATH_SIZE];
    return is_under(path, prefix, strncmp) && path_fold(path, folded);
}

bool url_path_may_be_under(const char *path, const char *prefix)
{
    char folded[URL_PATH_SIZE];
    return !path_fold(path, folded) || is_under(folded, prefix, strncasecmp);
}
