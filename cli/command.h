/* What a verb of `berth` is. Parsing, dispatch, help, completion and the manual page all read these descriptions, and
 * nothing else. Placeholders such as SANDBOX and FILE say what to complete: see completion/placeholder.c. */
#pragma once

#include "lib/error.h"

#include <stdbool.h>
#include <stdint.h>

#define EXIT_USAGE 2
/* Berth's own failure, in the verbs whose other exit codes belong to the user's command. */
#define EXIT_BERTH_FAILED 125

/* For a mistake that a verb finds on the command line. As error_refuse(), but the exit code is EXIT_USAGE. */
#define USAGE_DETAIL "usage"
#define usage_refuse(err, ...)                                                                                         \
    (error_format(err, ERROR_INVALID, 0, __VA_ARGS__), error_add_detail(err, USAGE_DETAIL, ""), -EINVAL)

enum option_type {
    OPTION_FLAG,
    OPTION_TEXT,     /* The last one counts, unless the verb walks them with arguments_next(). */
    OPTION_NUMBER,   /* From min to max. */
    OPTION_SIZE,     /* Written as 512m or 1.5GiB; its number is in MiB. */
    OPTION_DURATION, /* Written as 30s or 1.5h, or bare seconds; its number is in milliseconds. */
};

/* An option is identified by its address, so verbs can share one. */
struct command_option {
    const char *name;
    char letter; /* 0 for none. */
    enum option_type type;
    const char *value_name;
    const char *help;
    uint64_t min, max;
};

#define COMMAND_OPTIONS(...) ((const struct command_option *const[]){ __VA_ARGS__, NULL })
#define COMMAND_OPTIONS_MAX 32
#define OPERANDS_UNLIMITED SIZE_MAX
#define ONE_OPERAND(text) .operands = (text), .operands_min = 1, .operands_max = 1

struct arguments;

struct command {
    const char *name;                            /* One word, or two. */
    const char *alias;                           /* Optional. */
    const char *operands;                        /* For the usage line: "SANDBOX [PROCESS]". Optional. */
    const char *summary;                         /* One line, with no full stop. */
    const char *description;                     /* Optional paragraphs, which help wraps. */
    const struct command_option *const *options; /* COMMAND_OPTIONS(...) or NULL. --help is implied. */
    size_t operands_min, operands_max;
    /* If not 0, this operand, counted from 1, starts the user's command: nothing after it is one of our options,
     * and all of Berth's own failures exit with EXIT_BERTH_FAILED. */
    size_t program_operand;
    /* Returns the exit code, or a negative errno with `err` filled, which main() prints. */
    int (*run)(const struct arguments *args, struct error *err);
    const void *data; /* For verbs that share a `run`. */
};

struct command_group {
    const char *title;
    const struct command *const *commands; /* Ends with NULL. */
};

/* The one table. It ends with a group that has no title. */
extern const struct command_group command_groups[];

/* Each in turn, from 0, and then NULL. */
const struct command *command_at(size_t index);

/* By name or alias, or NULL. */
const struct command *command_find(const char *name);

/* The same from the words of a line, where a name of two wins over its first. `second` may be NULL. */
const struct command *command_resolve(const char *first, const char *second, int *name_words);

/* A family is the first word of names of two. This gives the second, or NULL if the name is not of that family. */
const char *command_name_in_family(const char *name, const char *family);
bool command_family_exists(const char *family);

extern const struct command_option option_help, option_json, option_quiet;
