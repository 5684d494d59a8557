#include "cli/help/manual.h"

#include "cli/help/help.h"
#include "lib/cleanup.h"
#include "lib/service.h"

#include <ctype.h>
#include <string.h>

/* A line of the source ends at the first space after this many bytes. */
#define SOURCE_WIDTH 50

struct definition {
    const char *term;
    const char *meaning;
};

static const struct definition variables[] = {
    { "BERTH_URL, BERTH_API_KEY", "The server and its key. The default is the Berth that is up on this host." },
    { "BERTH_DIR", "The directory of this host's Berth, in place of /var/lib/berth." },
    { "SSL_CERT_FILE", "The authorities to trust for HTTPS." },
    { "NO_COLOR", "Unless it is empty, nothing is coloured or bold." },
    { "TERM", "If it is dumb, there is no progress either." },
    { 0 },
};

static const struct definition exit_codes[] = {
    { "0", "Success." },
    { "1", "A failure." },
    { "2", "A mistake on the command line." },
    { "124", "--timeout ended the command." },
    { "125", "In run, exec and shell, which otherwise exit as the command does: Berth itself failed, or the command "
             "line was wrong." },
    { "126, 127", "The program cannot be run, or was not found." },
    { "128 + N", "Signal N ended it. 141 means that the reader of the output went away." },
    { 0 },
};

/* A formatter would turn these into typographic characters, which a shell does not understand. */
static int character_print(char character)
{
    static const char *const escapes[128] = {
        ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['`'] = "\\(ga",
        ['"'] = "\\(dq", ['~'] = "\\(ti", ['^'] = "\\(ha",
    };
    const char *escape = isascii(character) ? escapes[(int)character] : NULL;
    return escape ? printf("%s", escape) : printf("%c", character);
}

static void words_print(const char *font, const char *text)
{
    printf("\\f%s", font);
    for (; *text; text++)
        character_print(*text);
    printf("\\fR");
}

static void text_print(const char *text)
{
    int column = 0;
    for (; *text; text++) {
        if (*text == '\n' && column == 0) {
            puts(".PP");
        } else if (*text == '\n' || (*text == ' ' && column > SOURCE_WIDTH)) {
            putchar('\n');
            column = 0;
        } else {
            /* A dot would begin a request. */
            column += column == 0 && *text == '.' ? printf("\\&") : 0;
            column += character_print(*text);
        }
    }
    putchar('\n');
}

static void definitions_print(const char *title, const struct definition *definitions)
{
    printf(".SH %s\n", title);
    for (; definitions->term; definitions++) {
        printf(".TP\n.B %s\n", definitions->term);
        text_print(definitions->meaning);
    }
}

static void option_print(const struct command_option *option)
{
    puts(".TP");
    if (option->letter)
        printf("\\fB\\-%c\\fR, ", option->letter);
    printf("\\fB\\-\\-");
    words_print("B", option->name);
    if (option->value_name) {
        putchar(' ');
        words_print("I", option->value_name);
    }
    putchar('\n');
    text_print(option->help);
}

static void command_print(const struct command *command)
{
    printf(".SS berth ");
    words_print("B", command->name);
    if (command->operands) {
        putchar(' ');
        words_print("I", command->operands);
    }
    putchar('\n');

    char summary[256];
    (void)snprintf(summary, sizeof summary, "%s.", command->summary);
    text_print(summary);
    if (command->description)
        text_print(command->description);
    if (command->alias)
        printf(".PP\nAlias:\n.B berth %s\n", command->alias);
    for (const struct command_option *const *option = command->options; option && *option; option++)
        option_print(*option);
}

void manual_print(time_t date)
{
    char day[32];
    (void)strftime(day, sizeof day, "%F", gmtime(&date));
    printf(".TH BERTH 1 %s \"Berth " BERTH_VERSION "\"\n.nh\n.ad l\n", day);
    puts(".SH NAME\nberth \\- run commands in microVM sandboxes\n"
         ".SH SYNOPSIS\n.B berth\n.I COMMAND\n.RI [ OPTIONS ]\n.RI [ ARGUMENTS ]\n"
         ".SH DESCRIPTION");
    text_print(HELP_PURPOSE
               " This program is the client of its HTTP API, and runs it on one host.\n\n" HELP_ON_SANDBOXES
               " Options may come before or after operands, up to -- or the first word of your command. Every "
               "command takes -h and --help, and `berth --version` prints the version.");

    for (const struct command_group *group = command_groups; group->title; group++) {
        printf(".SH ");
        for (const char *letter = group->title; *letter; letter++)
            character_print((char)toupper((unsigned char)*letter));
        putchar('\n');
        for (const struct command *const *command = group->commands; *command; command++)
            command_print(*command);
    }
    definitions_print("ENVIRONMENT", variables);
    definitions_print("EXIT STATUS", exit_codes);
    puts(".SH SEE ALSO");
    text_print("The whole manual, in share/doc/berth/docs under the same prefix as this page.");
}
