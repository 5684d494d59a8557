/* berth: the client of the HTTP API, and the supervisor of one host. */
#include "cli/arguments.h"
#include "cli/completion/shells.h"
#include "cli/help/advice.h"
#include "cli/help/help.h"
#include "cli/output/report.h"
#include "cli/signals.h"
#include "lib/cleanup.h"
#include "lib/privilege.h"
#include "lib/service.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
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
    advice_report_failure(&args, &err);
    if (command->program_operand)
        return EXIT_BERTH_FAILED;
    return error_get_detail(&err, USAGE_DETAIL) ? EXIT_USAGE : EXIT_FAILURE;
}

static bool is_help(const char *word)
{
    return strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

/* The words name no command, or only a family. */
static int verb_miss(char **words, bool wants_help)
{
    wants_help |= words[1] && is_help(words[1]);
    if (!command_family_exists(words[0])) {
        advice_report_unknown(NULL, words[0]);
        return EXIT_USAGE;
    }
    if (words[1] && !is_help(words[1])) {
        advice_report_unknown(words[0], words[1]);
        return EXIT_USAGE;
    }
    help_print_family(wants_help ? stdout : stderr, words[0]);
    return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
}

static int dispatch(int argc, char **argv)
{
    const char *word = argc > 1 ? argv[1] : "help";
    if (strcmp(word, SHELLS_QUERY) == 0)
        return shells_answer(argc - 2, argv + 2);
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
    const struct command *command = command_resolve(words[0], words[1], &name_words);
    if (!command || (!words[1] && !wants_help && command->operands_min > 0 && command_family_exists(words[0])))
        return verb_miss(words, wants_help);
    if (wants_help) {
        help_print_command(stdout, command);
        return EXIT_SUCCESS;
    }
    return verb_run(command, argc - name_words, argv + name_words);
}

/* A reader that has seen enough, as `head` has, is not worth a message. */
static int output_finish(int code)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return code;
    int cause = errno;
    struct pollfd output = { .fd = STDOUT_FILENO };
    bool is_unread = cause == EPIPE || (poll(&output, 1, 0) > 0 && (output.revents & POLLERR));
    if (!is_unread)
        report("cannot write to standard output: %s", strerror(cause));
    if (code != EXIT_SUCCESS)
        return code;
    return is_unread ? signals_exit_code(SIGPIPE) : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    fill_standard_streams();
    /* It holds an API key, and may be given secrets or a pool's keys. */
    (void)privilege_hide_memory();
    /* If our parent ignores it, as systemd does, a verb that follows a log would go on for a reader that has gone. */
    (void)signal(SIGPIPE, SIG_DFL);
    int code = output_finish(dispatch(argc, argv));
    signals_mirror_exit(code);
    return code;
}
