/* A verb's command line, parsed by its description. Text points into argv. */
#pragma once

#include "cli/command.h"

struct argument {
    const struct command_option *option;
    const char *text;
    uint64_t number;
};

/* Declare as `CLEANUP(arguments_clear) struct arguments args = { 0 };`. */
struct arguments {
    const struct command *command;
    bool wants_help; /* The rest was then not checked. */
    struct argument *given;
    size_t given_count;
    const char **operands; /* Ends with NULL. */
    size_t operand_count;
};

/* argv[0] is the verb. Options and operands may mix, up to `--` or the user's command. */
int arguments_parse(const struct command *command, int argc, char *const *argv, struct arguments *args,
                    struct error *err);
void arguments_clear(struct arguments *args);

bool arguments_has(const struct arguments *args, const struct command_option *option);
const char *arguments_text(const struct arguments *args, const struct command_option *option, const char *fallback);
uint64_t arguments_number(const struct arguments *args, const struct command_option *option, uint64_t fallback);

/* Each use of a repeatable option in turn, then NULL. `position` starts at 0. */
const char *arguments_next(const struct arguments *args, const struct command_option *option, size_t *position);
