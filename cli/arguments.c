#include "cli/arguments.h"

#include "cli/help/spelling.h"
#include "cli/output/size.h"
#include "lib/text.h"

#include <assert.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* getopt_long() returns an option's letter, or this plus its index if it has none. */
#define CODE_OF_FIRST_OPTION 256
#define CODE_OF_OPERAND 1
#define CODE_OF_HELP 'h'

const struct command_option option_help = { .name = "help", .letter = CODE_OF_HELP, .help = "Show this help" };

struct getopt_tables {
    struct option names[COMMAND_OPTIONS_MAX + 2];
    char letters[2 * COMMAND_OPTIONS_MAX + 4];
};

static bool takes_value(const struct command_option *option)
{
    return option->type != OPTION_FLAG;
}

static int code_of(const struct command *command, size_t index)
{
    char letter = command->options[index]->letter;
    return letter ? letter : CODE_OF_FIRST_OPTION + (int)index;
}

static const struct command_option *option_of(const struct command *command, int code)
{
    for (size_t i = 0; command->options && command->options[i]; i++)
        if (code_of(command, i) == code)
            return command->options[i];
    return NULL;
}

static void tables_fill(const struct command *command, struct getopt_tables *tables)
{
    /* The dash asks for operands in their places, and the colon for silence. */
    *tables =
        (struct getopt_tables){ .names = { { .name = option_help.name, .val = CODE_OF_HELP } }, .letters = "-:h" };
    size_t length = strlen(tables->letters);

    for (size_t i = 0; command->options && command->options[i]; i++) {
        const struct command_option *option = command->options[i];
        assert(i < COMMAND_OPTIONS_MAX);
        tables->names[i + 1] = (struct option){ .name = option->name,
                                                .has_arg = takes_value(option) ? required_argument : no_argument,
                                                .val = code_of(command, i) };
        if (option->letter)
            tables->letters[length++] = option->letter;
        if (option->letter && takes_value(option))
            tables->letters[length++] = ':';
    }
}

static int duration_parse(const char *text, uint64_t *out_ms)
{
    char with_unit[32];
    if (text_to_duration_ms(text, out_ms) == 0)
        return 0;
    if (text_format(with_unit, sizeof with_unit, "%ss", text) < 0)
        return -EINVAL;
    return text_to_duration_ms(with_unit, out_ms);
}

static int value_parse(const struct command_option *option, const char *text, uint64_t *number, struct error *err)
{
    switch (option->type) {
    case OPTION_FLAG:
    case OPTION_TEXT:
        break;
    case OPTION_NUMBER:
        if (text_to_u64(text, option->max, number) < 0 || *number < option->min)
            return error_refuse(err, ERROR_INVALID,
                                "--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", option->name,
                                option->min, option->max, text);
        break;
    case OPTION_SIZE:
        if (size_parse_mib(text, number) < 0)
            return error_refuse(err, ERROR_INVALID, "--%s takes a size with a unit, such as 512m or 2g, not \"%s\"",
                                option->name, text);
        break;
    case OPTION_DURATION:
        if (duration_parse(text, number) < 0)
            return error_refuse(err, ERROR_INVALID, "--%s takes a duration such as 30s, 5m, 2h or 7d, not \"%s\"",
                                option->name, text);
        break;
    }
    return 0;
}

/* Of "--name=value", or of "-name", which lacks a dash. NULL if none is near. */
static const char *option_nearest(const struct command *command, const char *word)
{
    char name[64];
    word += strspn(word, "-");
    (void)text_format(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    struct spelling spelling = { name };
    for (const struct command_option *const *option = command->options; option && *option; option++)
        spelling_offer(&spelling, (*option)->name, strlen((*option)->name));
    spelling_offer(&spelling, option_help.name, strlen(option_help.name));
    return spelling.best;
}

/* `word` is the argument in which getopt_long() met the fault. */
static int fault_explain(const struct command *command, int code, const char *word, struct error *err)
{
    const struct command_option *option = option_of(command, optopt);
    if (option)
        return error_refuse(err, ERROR_INVALID, "--%s %s", option->name,
                            code == ':' ? "needs a value" : "takes no value");
    const char *meant = option_nearest(command, word);
    if (meant)
        return error_refuse(err, ERROR_INVALID, "unknown option %.200s; did you mean --%s?", word, meant);
    if (text_after(word, "--"))
        return error_refuse(err, ERROR_INVALID, "unknown option %s", word);
    return error_refuse(err, ERROR_INVALID, "unknown option -%c", optopt);
}

static int option_add(struct arguments *args, const struct command_option *option, const char *text, struct error *err)
{
    struct argument *given = reallocarray(args->given, args->given_count + 1, sizeof *given);
    if (!given)
        return error_no_memory(err);
    args->given = given;

    struct argument *added = &given[args->given_count++];
    *added = (struct argument){ .option = option, .text = text };
    return value_parse(option, text, &added->number, err);
}

static int operands_check(const struct arguments *args, struct error *err)
{
    const struct command *command = args->command;
    if (args->operand_count < command->operands_min)
        return error_refuse(err, ERROR_INVALID, "%s needs %s", command->name, command->operands);
    if (args->operand_count > command->operands_max)
        return error_refuse(err, ERROR_INVALID, "unexpected argument \"%s\"", args->operands[command->operands_max]);
    return 0;
}

int arguments_parse(const struct command *command, int argc, char *const *argv, struct arguments *args,
                    struct error *err)
{
    *args = (struct arguments){ .command = command, .operands = calloc((size_t)argc, sizeof *args->operands) };
    if (!args->operands)
        return error_no_memory(err);

    struct getopt_tables tables;
    tables_fill(command, &tables);

    optind = 0;
    while (!command->program_operand || args->operand_count < command->program_operand) {
        int word = optind ? optind : 1;
        int code = getopt_long(argc, argv, tables.letters, tables.names, NULL);
        if (code == -1)
            break;
        if (code == CODE_OF_HELP) {
            args->wants_help = true;
            return 0;
        }
        if (code == CODE_OF_OPERAND) {
            args->operands[args->operand_count++] = optarg;
            continue;
        }
        const struct command_option *option = option_of(command, code);
        int r = option ? option_add(args, option, optarg, err) : fault_explain(command, code, argv[word], err);
        if (r < 0)
            return r;
    }
    for (int i = optind; i < argc; i++)
        args->operands[args->operand_count++] = argv[i];
    return operands_check(args, err);
}

void arguments_clear(struct arguments *args)
{
    free(args->given);
    free((void *)args->operands);
    *args = (struct arguments){ 0 };
}

static const struct argument *last_use(const struct arguments *args, const struct command_option *option)
{
    for (size_t i = args->given_count; i > 0; i--)
        if (args->given[i - 1].option == option)
            return &args->given[i - 1];
    return NULL;
}

bool arguments_has(const struct arguments *args, const struct command_option *option)
{
    return last_use(args, option) != NULL;
}

const char *arguments_text(const struct arguments *args, const struct command_option *option, const char *fallback)
{
    const struct argument *use = last_use(args, option);
    return use ? use->text : fallback;
}

uint64_t arguments_number(const struct arguments *args, const struct command_option *option, uint64_t fallback)
{
    const struct argument *use = last_use(args, option);
    return use ? use->number : fallback;
}

const char *arguments_next(const struct arguments *args, const struct command_option *option, size_t *position)
{
    while (*position < args->given_count) {
        const struct argument *use = &args->given[(*position)++];
        if (use->option == option)
            return use->text;
    }
    return NULL;
}
