#include "cli/help.h"

#include "lib/text.h"

#include <string.h>

#define WIDTH 80
#define OPTION_HELP_COLUMN 30

/* The cursor is at `indent` already. Newlines in the text are kept. */
static void print_wrapped(FILE *out, int indent, const char *text)
{
    int column = indent;
    while (*text) {
        int length = (int)strcspn(text, " \n");
        if (column > indent && column + 1 + length > WIDTH) {
            (void)fprintf(out, "\n%*s", indent, "");
            column = indent;
        }
        column += fprintf(out, "%s%.*s", column > indent ? " " : "", length, text);
        text += length;
        if (*text == '\n') {
            (void)fprintf(out, "\n%*s", indent, "");
            column = indent;
        }
        if (*text)
            text++;
    }
    (void)fputc('\n', out);
}

static void print_option(FILE *out, const struct command_option *option)
{
    char letter[] = { '-', option->letter, ',', '\0' };
    char form[64];
    (void)text_format(form, sizeof form, "  %3s --%s %s", option->letter ? letter : "", option->name,
                      option->value_name ? option->value_name : "");
    (void)fprintf(out, "%-*s ", OPTION_HELP_COLUMN - 1, form);
    print_wrapped(out, OPTION_HELP_COLUMN, option->help);
}

void help_print_overview(FILE *out)
{
    (void)fputs("Usage: berth COMMAND [OPTIONS] [ARGUMENTS]\n\n"
                "Berth runs commands in sandboxes, each a microVM of its own.\n",
                out);
    for (const struct command_group *group = command_groups; group->title; group++) {
        (void)fprintf(out, "\n%s:\n", group->title);
        for (const struct command *const *command = group->commands; *command; command++)
            (void)fprintf(out, "  %-13s %s\n", (*command)->name, (*command)->summary);
    }
    (void)fputs("\nA SANDBOX is a name, an ID or a unique part of an ID.\n"
                "BERTH_URL and BERTH_API_KEY choose the server; the default is this host's.\n"
                "See `berth COMMAND --help` for more, and `berth --version` for the version.\n",
                out);
}

void help_print_command(FILE *out, const struct command *command)
{
    static const struct command_option help = { .name = "help", .letter = 'h', .help = "Show this help" };

    (void)fprintf(out, "Usage: berth %s [OPTIONS]%s%s\n\n%s.\n", command->name, command->operands ? " " : "",
                  command->operands ? command->operands : "", command->summary);
    if (command->description) {
        (void)fputc('\n', out);
        print_wrapped(out, 0, command->description);
    }
    if (command->alias)
        (void)fprintf(out, "\nAlias: berth %s\n", command->alias);

    (void)fputs("\nOptions:\n", out);
    for (const struct command_option *const *option = command->options; option && *option; option++)
        print_option(out, *option);
    print_option(out, &help);
}

bool help_print_family(FILE *out, const char *word)
{
    bool has_any = false;
    for (const struct command_group *group = command_groups; group->title; group++) {
        for (const struct command *const *command = group->commands; *command; command++) {
            const char *rest = text_after((*command)->name, word);
            if (!rest || *rest != ' ')
                continue;
            (void)fprintf(out, "%s berth %-13s %s\n", has_any ? "      " : "Usage:", (*command)->name,
                          (*command)->summary);
            has_any = true;
        }
    }
    return has_any;
}
