/* A shell's command line as far as it has been typed. Only quoting is understood: nothing is expanded. No I/O. */
#pragma once

#include "lib/buffer.h"

#include <stdbool.h>

/* Declare as `CLEANUP(typing_clear) struct typing typing = { 0 };`. */
struct typing {
    char **words; /* Unquoted, and then NULL. The last, which may be empty, is the one being typed. */
    size_t word_count;
    char open_quote;     /* 0 for none. */
    bool ends_in_escape; /* A backslash waits for its character. */
    bool has_redirection;
    char *text;
};

/* Returns 0 or -ENOMEM. */
int typing_parse(const char *line, struct typing *out);
void typing_clear(struct typing *typing);

/* Appends to `keys` what must be typed next for the last word to grow by exactly `rest`, with no meaning to the
 * shell, and a NUL. Returns -EINVAL if that needs an open quote to be closed first. */
int typing_continue(const struct typing *typing, const char *rest, struct buffer *keys);
