#include "cli/completion/candidates.h"

#include "cli/completion/names.h"
#include "cli/copy/location.h"
#include "cli/output/cell.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <string.h>

struct search {
    const char *typed;
    int value_offset; /* Of the value in "--option=value". */
    struct candidates *found;
};

static void offer(const struct search *search, const char *text, size_t length, const char *help)
{
    struct cell word = cell_format("%.*s%.*s", search->value_offset, search->typed, (int)length, text);
    if (text_after(word.text, search->typed) && !json_object_get(search->found->words, word.text))
        json_object_set_new(search->found->words, word.text, json_string(help));
}

/* With no family, the first words. */
static void commands_offer(const struct search *search, const char *family)
{
    for (const struct command_group *group = command_groups; group->title; group++) {
        for (const struct command *const *command = group->commands; *command; command++) {
            const char *word = family ? command_name_in_family((*command)->name, family) : (*command)->name;
            if (word)
                offer(search, word, strcspn(word, " "), strchr(word, ' ') ? group->title : (*command)->summary);
        }
    }
}

static void option_offer(const struct search *search, const struct command_option *option)
{
    struct cell word = cell_format("--%s", option->name);
    offer(search, word.text, strlen(word.text), option->help);
}

static void options_offer(const struct search *search, const struct command *command)
{
    for (const struct command_option *const *option = command->options; option && *option; option++)
        option_offer(search, *option);
    option_offer(search, &option_help);
}

static void names_offer(const struct search *search, enum value_kind kind, const char *sandbox, const char *suffix)
{
    json_auto_t *names = names_fetch(kind, sandbox, search->typed + search->value_offset);
    for (size_t i = 0; i < json_array_size(names); i++) {
        struct cell name = cell_format("%s%s", json_string_value(json_array_get(names, i)), suffix);
        offer(search, name.text, strlen(name.text), "");
    }
}

static bool is_in_sandbox(const char *text)
{
    struct location location;
    return location_parse(text, &location, &(struct error){ 0 }) == 0 && location.side == LOCATION_SANDBOX;
}

/* One side of a copy is local, and the other is not. */
static void places_offer(const struct search *search, enum value_kind kind, const char *source)
{
    bool may_be_local = kind == VALUE_SOURCE || is_in_sandbox(source);
    if (may_be_local && !is_in_sandbox(search->typed))
        search->found->local = "files";
    if ((kind == VALUE_SOURCE || !may_be_local) && !strpbrk(search->typed, ":/"))
        names_offer(search, kind, NULL, ":");
}

static void values_offer(const struct search *search, struct placeholder placeholder, const struct arguments *args)
{
    switch (placeholder.kind) {
    case VALUE_FILE:
        search->found->local = "files";
        break;
    case VALUE_DIRECTORY:
        search->found->local = "directories";
        break;
    case VALUE_CHOICE:
        for (char *rest = placeholder.text; rest;) {
            const char *choice = strsep(&rest, "|");
            offer(search, choice, strlen(choice), "");
        }
        break;
    case VALUE_SOURCE:
    case VALUE_DESTINATION:
        places_offer(search, placeholder.kind, args->operands[0] ? args->operands[0] : "");
        break;
    default:
        names_offer(search, placeholder.kind, placeholder_sandbox(args), "");
    }
}

static bool options_have_ended(const struct arguments *args, char **argv, int argc)
{
    for (int i = 1; i < argc - 1; i++)
        if (strcmp(argv[i], "--") == 0)
            return true;
    return args->command->program_operand && args->operand_count > args->command->program_operand;
}

/* The real parser reads the line with a marker for its last word, and where that lands tells what the word is. */
static void arguments_offer(struct search *search, const struct command *command, int argc, char **argv)
{
    char *typed = argv[argc - 1];
    char marker[] = "";
    char *equals = text_after(typed, "--") ? strchr(typed, '=') : NULL;
    const char *value = equals ? equals + 1 : marker;
    CLEANUP(arguments_clear) struct arguments args = { 0 };
    argv[argc - 1] = equals ? typed : marker;
    (void)arguments_parse(command, argc, argv, &args, &(struct error){ 0 });
    argv[argc - 1] = typed;

    const struct argument *last = args.given_count ? &args.given[args.given_count - 1] : NULL;
    if (last && last->text == value) {
        search->value_offset = equals ? (int)(value - typed) : 0;
        values_offer(search, placeholder_of_option(last->option), &args);
    } else if (args.operand_count == 0 || args.operands[args.operand_count - 1] != marker) {
        return;
    } else if (*typed == '-' && !options_have_ended(&args, argv, argc)) {
        options_offer(search, command);
    } else {
        values_offer(search, placeholder_of_operand(command, args.operand_count - 1), &args);
    }
}

void candidates_find(char **words, struct candidates *out)
{
    *out = (struct candidates){ json_object(), "nothing" };
    bool is_help = words[1] && strcmp(words[0], "help") == 0;
    words += is_help;
    int count = 1;
    while (words[count])
        count++;

    struct search search = { .typed = words[count - 1], .found = out };
    if (count <= 2)
        commands_offer(&search, count == 2 ? words[0] : NULL);
    int name_words = 0;
    const struct command *command = command_resolve(words[0], count > 2 ? words[1] : NULL, &name_words);
    if (command && count > 1 && !is_help)
        arguments_offer(&search, command, count - name_words + 1, words + name_words - 1);
}

void candidates_clear(struct candidates *candidates)
{
    json_decref(TAKE(candidates->words));
}
