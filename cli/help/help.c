#include "cli/help/help.h"

#include "cli/output/style.h"
#include "lib/text.h"

#include <string.h>
#include <sys/param.h>

#define WIDTH 80
#define NAME_WIDTH_MIN 14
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

static void print_title(FILE *out, const char *title)
{
    (void)fputc('\n', out);
    style_write(out, STYLE_TITLE, title);
    (void)fputs(":\n", out);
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

static bool is_listed(const struct command *command, const struct command_group *group, const char *family)
{
    if (!group)
        return command_name_in_family(command->name, family) != NULL;
    const struct command *const *member = group->commands;
    while (*member && *member != command)
        member++;
    return *member != NULL;
}

/* Those of a group, or else of a family, with their summaries in one column. */
static void print_commands(FILE *out, const struct command_group *group, const char *family)
{
    const char *lead = group ? "  " : "  berth ";
    const struct command *command;
    int width = NAME_WIDTH_MIN;
    for (size_t i = 0; (command = command_at(i)); i++)
        if (is_listed(command, group, family))
            width = MAX(width, (int)strlen(command->name));
    for (size_t i = 0; (command = command_at(i)); i++)
        if (is_listed(command, group, family))
            print_wrapped(out, fprintf(out, "%s%-*s  ", lead, width, command->name), command->summary);
}

void help_print_overview(FILE *out)
{
    (void)fputs("Usage: berth COMMAND [OPTIONS] [ARGUMENTS]\n\n" HELP_PURPOSE "\n", out);
    for (const struct command_group *group = command_groups; group->title; group++) {
        print_title(out, group->title);
        print_commands(out, group, NULL);
    }
    (void)fputs("\n" HELP_ON_SANDBOXES "\n"
                "BERTH_URL and BERTH_API_KEY choose the server; the default is this host's.\n"
                "See `berth COMMAND --help` for more, and `berth --version` for the version.\n",
                out);
}

void help_print_command(FILE *out, const struct command *command)
{
    (void)fprintf(out, "Usage: berth %s [OPTIONS]%s%s\n\n%s.\n", command->name, command->operands ? " " : "",
                  command->operands ? command->operands : "", command->summary);
    if (command->description) {
        (void)fputc('\n', out);
        print_wrapped(out, 0, command->description);
    }
    if (command->alias)
        (void)fprintf(out, "\nAlias: berth %s\n", command->alias);

    print_title(out, "Options");
    for (const struct command_option *const *option = command->options; option && *option; option++)
        print_option(out, *option);
    print_option(out, &option_help);

    if (command->alias && command_family_exists(command->alias)) {
        print_title(out, "Related commands");
        print_commands(out, NULL, command->alias);
    }
}

void help_print_family(FILE *out, const char *family)
{
    (void)fprintf(out, "Usage: berth %s COMMAND [OPTIONS] [ARGUMENTS]\n", family);
    print_title(out, "Commands");
    print_commands(out, NULL, family);
}
