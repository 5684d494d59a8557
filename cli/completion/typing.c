#include "cli/completion/typing.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* What a backslash protects between double quotes. Before anything else it stands for itself there. */
#define SPECIAL_IN_QUOTES "\"\\$`"

/* Takes a character that does not end the word, and returns the word's new end. */
static char *character_take(struct typing *typing, char character, char *end)
{
    if (typing->ends_in_escape) {
        if (typing->open_quote && !strchr(SPECIAL_IN_QUOTES, character))
            *end++ = '\\';
        *end++ = character;
        typing->ends_in_escape = false;
    } else if (character == '\\' && typing->open_quote != '\'') {
        typing->ends_in_escape = true;
    } else if (character == typing->open_quote) {
        typing->open_quote = 0;
    } else if (!typing->open_quote && strchr("'\"", character)) {
        typing->open_quote = character;
    } else {
        typing->has_redirection |= !typing->open_quote && strchr("<>", character);
        *end++ = character;
    }
    return end;
}

int typing_parse(const char *line, struct typing *out)
{
    size_t length = strlen(line);
    *out = (struct typing){ .words = calloc(length + 2, sizeof *out->words), .text = calloc(length + 1, 1) };
    if (!out->words || !out->text)
        return -ENOMEM;

    char *end = out->words[out->word_count++] = out->text;
    for (bool has_begun = false; *line; line++) {
        bool is_blank = !out->open_quote && !out->ends_in_escape && strchr(" \t\n", *line);
        if (!is_blank)
            end = character_take(out, *line, end);
        else if (has_begun)
            out->words[out->word_count++] = ++end;
        has_begun = !is_blank;
    }
    return 0;
}

void typing_clear(struct typing *typing)
{
    free((void *)typing->words);
    free(typing->text);
    *typing = (struct typing){ 0 };
}

static bool is_plain(char character)
{
    return !isascii(character) || isalnum(character) || strchr("_-+.,:/=", character);
}

int typing_continue(const struct typing *typing, const char *rest, struct buffer *keys)
{
    const char *special = typing->open_quote == '"' ? SPECIAL_IN_QUOTES "!\n" : typing->open_quote ? "'\n" : "\n";
    if (strpbrk(rest, special) || (typing->ends_in_escape && (typing->open_quote || !*rest)))
        return -EINVAL;

    int r = 0;
    for (bool is_escaped = typing->ends_in_escape; r == 0 && *rest; rest++, is_escaped = false)
        r = buffer_printf(keys, "%s%c", typing->open_quote || is_escaped || is_plain(*rest) ? "" : "\\", *rest);
    return r < 0 ? r : buffer_append(keys, "", 1);
}
