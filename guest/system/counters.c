#include "guest/system/counters.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <fcntl.h>
#include <string.h>

/* What follows the key on the first line that has it as its first word, or NULL. */
static const char *find_line(const char *text, const char *key)
{
    while (*text) {
        const char *rest = text_after(text, key);
        if (rest && (*rest == ' ' || !*key))
            return rest;
        text += strcspn(text, "\n");
        text += *text == '\n';
    }
    return NULL;
}

static uint64_t number_at(const char *text)
{
    text += strspn(text, " ");
    return *text >= '0' && *text <= '9' ? strtoull(text, NULL, 10) : 0;
}

static const char *after_word(const char *text)
{
    text += strspn(text, " ");
    return text + strcspn(text, " \n");
}

uint64_t counter_in_lines(const char *text, const char *key)
{
    const char *value = find_line(text, key);
    return value ? number_at(value) : 0;
}

uint64_t counter_in_columns(const char *text, const char *row, const char *column)
{
    const char *names = find_line(text, row);
    const char *values = names ? find_line(strchrnul(names, '\n'), row) : NULL;
    for (; values && *names == ' '; names = after_word(names), values = after_word(values))
        if (text_after(names + 1, column) == after_word(names))
            return number_at(values);
    return 0;
}

uint64_t counter_read(int fd, const char *key)
{
    char text[256];
    ssize_t size = pread(fd, text, sizeof(text) - 1, 0);
    text[size < 0 ? 0 : size] = '\0';
    return counter_in_lines(text, key);
}

uint64_t counter_read_path(const char *path, const char *key)
{
    CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return counter_read(fd, key);
}

uint64_t meminfo_bytes(const char *key)
{
    return counter_read_path("/proc/meminfo", key) * 1024;
}
