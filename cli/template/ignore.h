/* A .dockerignore file. It does no I/O. */
#pragma once

#include "lib/error.h"
#include "lib/reader.h"

/* Declare as `CLEANUP(ignore_clear) struct ignore ignore = { 0 };`. */
struct ignore {
    size_t count;
    struct ignore_rule {
        char *pattern;
        bool is_exception;
    } * rules;
    bool has_exceptions;
};

int ignore_parse(struct span text, struct ignore *out, struct error *err);
void ignore_clear(struct ignore *ignore);

/* For a clean path. The last rule that matches it, or a directory above it, decides. */
bool ignore_excludes(const struct ignore *ignore, const char *path);
