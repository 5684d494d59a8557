/* What the last word of a command line could become, by the command table and the server's names. */
#pragma once

#include <jansson.h>

/* Declare as `CLEANUP(candidates_clear) struct candidates candidates = { 0 };`. */
struct candidates {
    json_t *words;     /* Whole words that begin as the last does -> a line of help, or "". */
    const char *local; /* What the shell should add by itself: "files", "directories" or "nothing". */
};

/* `words` follow the program's name, unquoted. There is at least one, which may be empty, and then NULL. */
void candidates_find(char **words, struct candidates *out);
void candidates_clear(struct candidates *candidates);
