/* Cuts a Dockerfile into instructions: it drops comments, joins continued lines and gathers here-documents. */
#pragma once

#include "lib/buffer.h"
#include "lib/error.h"
#include "lib/reader.h"

#define HEREDOCS_MAX 8

struct heredoc {
    char name[64];
    bool is_quoted;
    bool strips_tabs;
    struct buffer text; /* Ends with a NUL past its size. */
};

/* Declare as `CLEANUP(instruction_clear) struct instruction instruction = { 0 };`. */
struct instruction {
    unsigned line;
    char keyword[16]; /* In upper case. */
    const char *rest; /* With no blanks around it. */
    struct heredoc heredocs[HEREDOCS_MAX];
    size_t heredoc_count;
    struct buffer text;
};

void instruction_clear(struct instruction *instruction);

struct lines {
    struct reader unread;
    unsigned count; /* How many have been read. */
};

/* Returns 1 with an instruction, or 0 at the end. After a failure `out->line` says where it is. */
int lines_next(struct lines *lines, struct instruction *out, struct error *err);

/* Reads a word such as <<EOF or <<-"EOF". It leaves `text` alone. */
bool heredoc_parse(const char *word, size_t size, struct heredoc *out);
