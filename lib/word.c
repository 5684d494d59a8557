#include "lib/word.h"

#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <stdbool.h>
#include <string.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define NAME_MAX_BYTES 255
#define DEPTH_MAX 16

/* The inside of one ${NAME:-WORD}, or the word as a whole. */
struct level {
    char quote;
    bool is_dropped;    /* Its text is read, but is no part of the result. */
    const char *needed; /* For a ${NAME?WORD} that fails: NAME. WORD starts at `start` in the result. */
    size_t start;
};

struct expansion {
    const char *next;
    enum word_quoting quoting;
    struct word_scope scope;
    struct buffer result;
    struct level levels[DEPTH_MAX];
    size_t depth;
};

static void expansion_clear(struct expansion *expansion)
{
    buffer_clear(&expansion->result);
}

static int emit(struct expansion *expansion, const char *text, size_t size, struct error *err)
{
    if (size == 0 || expansion->levels[expansion->depth].is_dropped)
        return 0;
    if (expansion->result.size + size > WORD_MAX_BYTES)
        return error_refuse(err, ERROR_INVALID, "a word grows beyond %zu bytes", WORD_MAX_BYTES);
    return buffer_append(&expansion->result, text, size) < 0 ? error_no_memory(err) : 0;
}

/* `next` is past the name. */
static int open_alternative(struct expansion *expansion, const char *name, const char *value, struct error *err)
{
    bool needs_text = *expansion->next == ':';
    char sign = expansion->next[needs_text];
    if (!sign || !strchr("-+?", sign))
        return error_refuse(err, ERROR_INVALID, "after \"${%.*s\" must come }, -, + or ?, or a colon and one of those",
                            (int)strspn(name, NAME_CHARACTERS), name);
    if (expansion->depth + 1 == DEPTH_MAX)
        return error_refuse(err, ERROR_INVALID, "variables are nested more than %d deep", DEPTH_MAX - 1);
    expansion->next += needs_text + 1;

    bool is_set = value && (*value || !needs_text);
    int r = is_set && sign != '+' ? emit(expansion, value, strlen(value), err) : 0;
    bool is_dropped = expansion->levels[expansion->depth].is_dropped || is_set != (sign == '+');
    expansion->levels[++expansion->depth] = (struct level){ .is_dropped = is_dropped,
                                                            .needed = sign == '?' && !is_dropped ? name : NULL,
                                                            .start = expansion->result.size };
    return r;
}

static int close_alternative(struct expansion *expansion, struct error *err)
{
    const struct level *level = &expansion->levels[expansion->depth--];
    if (!level->needed)
        return 0;
    int size = (int)(expansion->result.size - level->start);
    return error_refuse(err, ERROR_INVALID, "%.*s is not set%s%.*s", (int)strspn(level->needed, NAME_CHARACTERS),
                        level->needed, size ? ": " : "", size,
                        size ? (const char *)expansion->result.data + level->start : "");
}

/* `next` is past the $. */
static int take_variable(struct expansion *expansion, struct error *err)
{
    bool has_braces = *expansion->next == '{';
    const char *start = expansion->next + has_braces;
    size_t size = strspn(start, NAME_CHARACTERS);
    if (size == 0 && !has_braces)
        return emit(expansion, "$", 1, err);
    if (size == 0 || size > NAME_MAX_BYTES)
        return error_refuse(err, ERROR_INVALID, "a variable's name has 1 to %d letters, digits and _", NAME_MAX_BYTES);

    char name[NAME_MAX_BYTES + 1];
    (void)text_format(name, sizeof(name), "%.*s", (int)size, start);
    const char *value = expansion->scope.look_up(expansion->scope.context, name);
    expansion->next = start + size;
    if (has_braces && *expansion->next != '}')
        return open_alternative(expansion, start, value, err);
    expansion->next += has_braces;
    return value ? emit(expansion, value, strlen(value), err) : 0;
}

static bool is_escapable(const struct expansion *expansion, char c)
{
    if (expansion->quoting == WORD_PLAIN)
        return c == '$';
    return c && (!expansion->levels[expansion->depth].quote || strchr("\"$\\", c));
}

static int take_character(struct expansion *expansion, struct error *err)
{
    struct level *level = &expansion->levels[expansion->depth];
    const char *at = expansion->next++;
    if (*at == level->quote) {
        level->quote = '\0';
        return 0;
    }
    if (level->quote == '\'')
        return emit(expansion, at, 1, err);
    if (*at == '$')
        return take_variable(expansion, err);
    if (*at == '\\' && is_escapable(expansion, *expansion->next))
        return emit(expansion, expansion->next++, 1, err);
    if (!level->quote && expansion->depth > 0 && *at == '}')
        return close_alternative(expansion, err);
    if (level->quote || expansion->quoting == WORD_PLAIN || (*at != '"' && *at != '\''))
        return emit(expansion, at, 1, err);
    level->quote = *at;
    return 0;
}

int word_expand(const char *word, enum word_quoting quoting, struct word_scope scope, char **out, struct error *err)
{
    CLEANUP(expansion_clear) struct expansion expansion = { .next = word, .quoting = quoting, .scope = scope };
    while (*expansion.next) {
        int r = take_character(&expansion, err);
        if (r < 0)
            return r;
    }
    if (expansion.depth > 0 || expansion.levels[0].quote)
        return error_refuse(err, ERROR_INVALID, "a closing %c is missing",
                            expansion.depth > 0 ? '}' : expansion.levels[0].quote);
    *out = strndup(expansion.result.size ? (const char *)expansion.result.data : "", expansion.result.size);
    return *out ? 0 : error_no_memory(err);
}

size_t word_length(const char *text)
{
    char quote = '\0';
    size_t size = 0;
    for (; text[size] && (quote || (text[size] != ' ' && text[size] != '\t')); size++) {
        if (text[size] == '\\' && quote != '\'' && text[size + 1])
            size++;
        else if (text[size] == quote)
            quote = '\0';
        else if (!quote && (text[size] == '"' || text[size] == '\''))
            quote = text[size];
    }
    return size;
}
