#include "lib/host_name.h"

#include "lib/text.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define LABEL_MAX 63

int host_name_normalize(const char *text, size_t size, char out[HOST_NAME_SIZE])
{
    if (size > 0 && text[size - 1] == '.')
        size--;
    if (size >= HOST_NAME_SIZE)
        return -EINVAL;

    char name[HOST_NAME_SIZE] = "";
    size_t label_start = 0;
    for (size_t i = 0; i < size; i++) {
        unsigned char c = (unsigned char)text[i];
        if (c == '.' && i > label_start)
            label_start = i + 1;
        else if (i - label_start >= LABEL_MAX || !isascii(c) || !(isalnum(c) || c == '-' || c == '_'))
            return -EINVAL;
        name[i] = (char)tolower(c);
    }
    if (!isalpha((unsigned char)name[label_start]))
        return -EINVAL;
    memcpy(out, name, sizeof(name));
    return 0;
}

bool host_name_matches(const char *pattern, const char *name)
{
    const char *suffix = text_after(pattern, "*");
    if (!suffix)
        return *name && strcmp(pattern, name) == 0;
    size_t size = strlen(name);
    return size > strlen(suffix) && strcmp(name + size - strlen(suffix), suffix) == 0;
}
