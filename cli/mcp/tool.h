/* What a tool is. Its listing, its JSON Schema and the check of its arguments all come from this description. */
#pragma once

#include "lib/buffer.h"
#include "lib/error.h"

#include <jansson.h>
#include <stdbool.h>

enum parameter_type {
    PARAMETER_TEXT,    /* Not empty, and with no NUL. */
    PARAMETER_CONTENT, /* Any string. */
    PARAMETER_CHOICE,
    PARAMETER_NUMBER,
    PARAMETER_FLAG,
};

struct parameter {
    const char *name;
    enum parameter_type type;
    const char *description;
    bool is_required;
    uint64_t min, max, fallback; /* Of a number. */
    const char *choices[2];      /* The first is the default. */
};

struct call;

struct tool {
    const char *name;
    const char *description;
    const struct parameter *const *parameters; /* Ends with NULL. */
    enum { TOOL_READS, TOOL_ADDS, TOOL_DESTROYS } effect;
    /* Writes its answer, as UTF-8, to the call's `text`. */
    int (*run)(struct call *call, struct error *err);
};

/* The one table. It ends with a tool that has no name. */
extern const struct tool tools[];

/* A refusal names those that there are. */
int tool_find(const char *name, const struct tool **out, struct error *err);

/* Its entry in the reply to tools/list. */
json_t *tool_to_json(const struct tool *tool);

/* Gives the arguments with their defaults. `given` may be NULL, and a null argument counts as absent. */
int tool_check(const struct tool *tool, json_t *given, json_t **out, struct error *err);
