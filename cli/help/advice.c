#include "cli/help/advice.h"

#include "cli/completion/names.h"
#include "cli/help/spelling.h"
#include "cli/output/cell.h"
#include "cli/output/report.h"
#include "lib/cleanup.h"

#include <string.h>

/* What other tools call it. */
static const char *habit_find(const char *typed)
{
    static const char *const habits[][2] = {
        { "attach", "shell" },
        { "ssh", "shell" },
        { "images", "template ls" },
        { "rmi", "template rm" },
        { "commit", "snapshot take" },
        { "snapshot create", "snapshot take" },
        { "clone", "fork" },
        { "copy", "cp" },
        { "remove", "rm" },
        { "resume", "wake" },
        { "restore", "rollback" },
        { "top", "ps" },
        { "template create", "template build" },
        { "secret create", "secret set" },
        { "man", "manual" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(habits); i++)
        if (strcmp(typed, habits[i][0]) == 0)
            return habits[i][1];
    return NULL;
}

static void name_offer(struct spelling *spelling, const char *family, const char *name)
{
    const char *word = name && family ? command_name_in_family(name, family) : name;
    if (word)
        spelling_offer(spelling, word, strcspn(word, " "));
}

/* The first whose name ends in the word: "drain" is "host drain". */
static const char *last_word_find(const char *word)
{
    const struct command *command;
    for (size_t i = 0; (command = command_at(i)); i++) {
        const char *space = strchr(command->name, ' ');
        if (space && strcmp(space + 1, word) == 0)
            return command->name;
    }
    return NULL;
}

/* Empty if none is near. */
static struct cell command_nearest(const char *family, const char *word)
{
    const char *exact = habit_find(family ? cell_format("%s %s", family, word).text : word);
    if (exact || (!family && (exact = last_word_find(word))))
        return cell_format("%s", exact);

    struct spelling spelling = { word };
    const struct command *command;
    for (size_t i = 0; (command = command_at(i)); i++)
        name_offer(&spelling, family, command->name);
    for (size_t i = 0; (command = command_at(i)); i++)
        name_offer(&spelling, family, command->alias);
    if (!spelling.best)
        return (struct cell){ "" };
    return cell_format("%s%s%.*s", family ? family : "", family ? " " : "", (int)spelling.best_length, spelling.best);
}

void advice_report_unknown(const char *family, const char *word)
{
    struct cell head = cell_format("%s%s", family ? family : "", family ? " " : "");
    struct cell meant = command_nearest(family, word);
    if (*meant.text)
        report("unknown command \"%s%s\"; did you mean `berth %s`?", head.text, word, meant.text);
    else if (*word == '-')
        report("options, such as %s, come after the command (see `berth %s--help`)", word, head.text);
    else
        report("unknown command \"%s%s\" (see `berth %s--help`)", head.text, word, head.text);
}

/* Only for the word that the message repeats, so that other failures cost no request. */
static bool name_advise(enum value_kind kind, const char *sandbox, const char *text, const struct error *err)
{
    bool has_suffix = kind == VALUE_TEMPLATE || kind == VALUE_SOURCE || kind == VALUE_DESTINATION;
    struct cell typed = cell_format("%.*s", (int)strcspn(text, has_suffix ? ":" : ""), text);
    if (!strstr(err->message, typed.text))
        return false;

    json_auto_t *names = names_fetch(kind, sandbox, typed.text);
    struct spelling spelling = { typed.text };
    for (size_t i = 0; i < json_array_size(names); i++) {
        const json_t *name = json_array_get(names, i);
        spelling_offer(&spelling, json_string_value(name), json_string_length(name));
    }
    if (spelling.best_distance > 0)
        report("did you mean \"%s\"?", spelling.best);
    return spelling.best_distance > 0;
}

static bool names_advise(const struct arguments *args, const struct error *err)
{
    const char *sandbox = placeholder_sandbox(args);
    for (size_t i = 0; i < args->operand_count; i++)
        if (name_advise(placeholder_of_operand(args->command, i).kind, sandbox, args->operands[i], err))
            return true;
    for (const struct argument *use = args->given; use && use < args->given + args->given_count; use++)
        if (use->text && name_advise(placeholder_of_option(use->option).kind, sandbox, use->text, err))
            return true;
    return false;
}

void advice_report_failure(const struct arguments *args, const struct error *err)
{
    report("%s", err->message);
    if (err->kind != ERROR_NOT_FOUND || names_advise(args, err))
        return;

    /* In `berth snapshot lst` the last word was taken for a sandbox. */
    const char *family = args->command->alias;
    const char *word = args->operands[0];
    if (!family || !word || !strstr(err->message, cell_format("\"%s\"", word).text))
        return;
    struct cell meant = command_nearest(family, word);
    if (*meant.text)
        report("did you mean `berth %s`?", meant.text);
}
