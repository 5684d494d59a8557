/* Expands the variables in a word of a Dockerfile: $NAME, ${NAME}, and ${NAME:-WORD} with -, + or ?, with or without
 * the colon. */
#pragma once

#include "lib/error.h"

#define WORD_MAX_BYTES ((size_t)128 * 1024)

enum word_quoting {
    WORD_PLAIN,  /* Only \$ is special beside the variables. */
    WORD_QUOTED, /* Quotes and backslashes work as in a shell, and are removed. */
};

struct word_scope {
    /* NULL for a variable that is not set. */
    const char *(*look_up)(const void *context, const char *name);
    const void *context;
};

/* `out` is from malloc. A word that is malformed, or grows too long, is ERROR_INVALID. */
int word_expand(const char *word, enum word_quoting quoting, struct word_scope scope, char **out, struct error *err);

/* The length of the word at the start of the text, which ends at the first blank that is not quoted. */
size_t word_length(const char *text);
