#include "lib/labels.h"

#include "lib/text.h"

#include <string.h>

#define CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._/-"
#define BLANKS " \t"

static bool part_is_valid(const char *text)
{
    size_t size = strspn(text, CHARACTERS);
    return size > 0 && size < NAME_SIZE && !text[size];
}

int labels_add(struct labels *labels, const char *key, const char *value, struct error *err)
{
    if (!part_is_valid(key) || !part_is_valid(value))
        return error_refuse(err, ERROR_INVALID, "a label is KEY=VALUE, each 1 to %d of A-Za-z0-9._/-, not \"%s=%s\"",
                            NAME_SIZE - 1, key, value);
    if (labels->count == LABELS_MAX)
        return error_refuse(err, ERROR_INVALID, "there can be at most %d labels", LABELS_MAX);
    for (size_t i = 0; i < labels->count; i++) {
        const char *rest = text_after(labels->texts[i], key);
        if (rest && *rest == '=')
            return error_refuse(err, ERROR_INVALID, "the label %s is given twice", key);
    }
    return text_format(labels->texts[labels->count++], LABEL_SIZE, "%s=%s", key, value);
}

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t size = strlen(text); size > 0 && strchr(BLANKS, text[size - 1]); size--)
        text[size - 1] = '\0';
    return text;
}

int labels_parse(const char *text, struct labels *out, struct error *err)
{
    char copy[2 * LABEL_SIZE * LABELS_MAX];
    if (text_copy(copy, sizeof(copy), text) < 0)
        return error_refuse(err, ERROR_INVALID, "the labels take more than %zu bytes", sizeof(copy) - 1);

    struct labels labels = { 0 };
    char *rest = trim(copy);
    for (rest = *rest ? rest : NULL; rest;) {
        char *value = strsep(&rest, ",");
        char *key = strsep(&value, "=");
        int r = labels_add(&labels, trim(key), value ? trim(value) : "", err);
        if (r < 0)
            return r;
    }
    *out = labels;
    return 0;
}

int labels_check(const char *text, struct error *err)
{
    return labels_parse(text, &(struct labels){ 0 }, err);
}
