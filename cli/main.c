/* berth: the client of the HTTP API, and the supervisor of one host. */
#include "cli/arguments.h"
#include "cli/help.h"
#include "cli/report.h"
#include "cli/signals.h"
#include "lib/cleanup.h"
#include "lib/service.h"
#include "lib/text.h"

#include <fcntl.h>
#include <string.h>

/* Otherwise a socket could take the number of a standard stream that the caller closed. */
static void fill_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            exit(EXIT_FAILURE);
}

static int verb_run(const struct command *command, int argc, char **argv)
{
    struct error err = { 0 };
    CLEANUP(arguments_clear) struct arguments args = { 0 };
    if (arguments_parse(command, argc, argv, &args, &err) < 0) {
        report("%s (see `berth %s --help`)", err.message, command->name);
        return command->program_operand ? EXIT_BERTH_FAILED : EXIT_USAGE;
    }
    if (args.wants_help) {
        help_print_command(stdout, command);
        return EXIT_SUCCESS;
    }

    int code = command->run(&args, &err);
    progress_clear();
    if (code >= 0)
        return code;
    report("%s", err.message);
    return command->program_operand ? EXIT_BERTH_FAILED : EXIT_FAILURE;
}

static bool is_help(const char *word)
{
    return strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

/* A name of two words, such as "audit verify", wins over its first. */
static const struct command *verb_find(char **words, int *name_words)
{
    char both[64];
    const struct command *command = NULL;
    if (words[1] && text_format(both, sizeof both, "%s %s", words[0], words[1]) == 0)
        command = command_find(both);
    *name_words = command ? 2 : 1;
    return command ? command : command_find(words[0]);
}

static int verb_miss(char **words, bool wants_help)
{
    wants_help |= words[1] && is_help(words[1]);
    if (!help_print_family(wants_help ? stdout : stderr, words[0]))
        report("unknown command \"%s\" (see `berth --help`)", words[0]);
    else if (wants_help)
        return EXIT_SUCCESS;
    return EXIT_USAGE;
}

static int dispatch(int argc, char **argv)
{
    const char *word = argc > 1 ? argv[1] : "help";
    if (strcmp(word, "--version") == 0 || strcmp(word, "version") == 0) {
        puts("berth " BERTH_VERSION);
        return EXIT_SUCCESS;
    }

    bool wants_help = is_help(word);
    if (wants_help && argc <= 2) {
        help_print_overview(stdout);
        return EXIT_SUCCESS;
    }

    char **words = argv + (wants_help ? 2 : 1);
    int name_words = 0;
    const struct command *command = verb_find(words, &name_words);
    if (!command)
        return verb_miss(words, wants_help);
    if (wants_help) {
        help_print_command(stdout, command);
        return EXIT_SUCCESS;
    }
    return verb_run(command, argc - name_words, argv + name_words);
}

int main(int argc, char **argv)
{
    fill_standard_streams();
    int code = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        report("cannot write to standard output: %s", strerror(errno));
        return code == EXIT_SUCCESS ? EXIT_FAILURE : code;
    }
    signals_mirror_exit(code);
    return code;
}
