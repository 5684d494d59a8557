#include "services/gateway/proxy/mask.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define SHORTEST 4

static char *secrets_take(struct secrets *secrets, size_t index)
{
    char *text = secrets->texts[index];
    secrets->count--;
    memmove(&secrets->texts[index], &secrets->texts[index + 1], (secrets->count - index) * sizeof(char *));
    return text;
}

static void secret_free(char *text)
{
    explicit_bzero(text, strlen(text));
    free(text);
}

int secrets_add(struct secrets *secrets, const char *text)
{
    if (strlen(text) < SHORTEST)
        return 0;
    size_t index = 0;
    while (index < secrets->count && strcmp(secrets->texts[index], text) != 0)
        index++;
    char *kept = index < secrets->count ? secrets_take(secrets, index) : strdup(text);
    if (!kept)
        return -ENOMEM;
    if (secrets->count == SECRETS_MAX)
        secret_free(secrets_take(secrets, 0));
    secrets->texts[secrets->count++] = kept;
    return 0;
}

void secrets_clear(struct secrets *secrets)
{
    while (secrets->count > 0)
        secret_free(secrets->texts[--secrets->count]);
}

void mask_apply(const struct secrets *secrets, void *bytes, size_t size)
{
    for (size_t i = 0; i < secrets->count && size > 0; i++) {
        size_t length = strlen(secrets->texts[i]);
        uint8_t *end = (uint8_t *)bytes + size;
        for (uint8_t *at = bytes; (at = memmem(at, (size_t)(end - at), secrets->texts[i], length)); at += length)
            memset(at, '*', length);
    }
}

size_t mask_undecided(const struct secrets *secrets, const uint8_t *bytes, size_t size)
{
    const uint8_t *line_end = size > 0 ? memrchr(bytes, '\n', size) : NULL;
    size_t in_last_line = line_end ? (size_t)(bytes + size - line_end) - 1 : size;
    size_t longest = 0;
    for (size_t i = 0; i < secrets->count; i++) {
        size_t room = strchr(secrets->texts[i], '\n') ? size : in_last_line;
        longest = MAX(longest, MIN(room, strlen(secrets->texts[i]) - 1));
    }
    return longest;
}
