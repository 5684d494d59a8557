/* What an operand or an option's value is, told by its placeholder in the command table: SANDBOX, FILE, on|off. */
#pragma once

#include "cli/arguments.h"

enum value_kind {
    VALUE_OTHER,
    VALUE_CHOICE,
    VALUE_FILE,
    VALUE_DIRECTORY,
    VALUE_SOURCE, /* These two are a local file or SANDBOX:PATH. */
    VALUE_DESTINATION,
    VALUE_SANDBOX,
    VALUE_SNAPSHOT,
    VALUE_TEMPLATE,
    VALUE_PROCESS,
    VALUE_SECRET,
    VALUE_HOST,
    VALUE_TENANT,
    VALUE_KIND_COUNT,
};

struct placeholder {
    enum value_kind kind;
    char text[64]; /* Without brackets and dots. */
};

/* `index` counts from 0, and may be beyond what the command takes. */
struct placeholder placeholder_of_operand(const struct command *command, size_t index);
struct placeholder placeholder_of_option(const struct command_option *option);

/* The sandbox that the other operands belong to, or NULL. */
const char *placeholder_sandbox(const struct arguments *args);
