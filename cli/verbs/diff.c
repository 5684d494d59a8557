/* The verbs that show what a sandbox was, and how it has changed. */
#include "cli/client/changes.h"
#include "cli/client/lookup.h"
#include "cli/copy/file.h"
#include "cli/output/print.h"
#include "cli/output/report.h"
#include "cli/project/project.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <signal.h>
#include <sys/mman.h>

static const struct command_option option_path = { "path", 0, OPTION_TEXT, "PATH",
                                                   "Only this absolute path and what lies below it" };
static const struct command_option option_patch = { "patch",
                                                    .help = "Print the changes to the --copy folder, for `git apply`" };
static const struct command_option option_home = { "user", 'u', OPTION_TEXT, "USER",
                                                   "Whose home a relative path starts from" };

static int changes_print(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    struct changes_query query = { .path = arguments_text(args, &option_path, NULL) };
    json_auto_t *changes = NULL;
    int r = lookup_open(args->operands[0], &client, &query.sandbox, err);
    if (r == 0)
        r = lookup_snapshot(client, &query.sandbox, args->operands[1], &query.from, err);
    if (r == 0 && args->operands[2])
        r = lookup_snapshot(client, &query.sandbox, args->operands[2], &query.to, err);
    if (r == 0)
        r = changes_get(client, &query, &changes, err);
    if (r == 0 && arguments_has(args, &option_json))
        return print_json(changes, err);

    CLEANUP(buffer_clear) struct buffer lines = { 0 };
    for (size_t i = 0; r == 0 && i < json_array_size(changes); i++)
        r = change_describe(json_array_get(changes, i), &lines, err);
    if (r == 0 && lines.size > 0)
        (void)fwrite(lines.data, 1, lines.size, stdout);
    return r;
}

/* A patch is read before it is applied, so nothing in it may hide a line from the reader. */
static void shown_write(const char *text, size_t size)
{
    for (size_t at = 0, length = 0; at < size; at += length) {
        char safe[32] = { text[at] };
        length = text_utf8_length(text + at, size - at);
        length += length == 0;
        if (text[at] != '\n' && text[at] != '\t')
            text_escape(text + at, length, safe, sizeof safe);
        (void)fputs(safe, stdout);
    }
}

static int patch_print(const char *operand, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    CLEANUP(closep) int fd = -1;
    struct sandbox_id sandbox;
    int r = lookup_open(operand, &client, &sandbox, err);
    if (r == 0)
        r = project_patch(client, sandbox, &fd, err);
    progress_clear();
    if (r != 0)
        return r;

    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    if (size == 0) {
        report("the project has not changed");
        return 0;
    }
    char *patch = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (patch == MAP_FAILED)
        return error_errno(err, -errno, "cannot read the patch");
    /* Nothing is left to undo, so these end us as they end any filter. */
    (void)signal(SIGPIPE, SIG_DFL);
    (void)signal(SIGINT, SIG_DFL);
    (void)signal(SIGTERM, SIG_DFL);
    if (isatty(STDOUT_FILENO))
        shown_write(patch, size);
    else
        (void)fwrite(patch, 1, size, stdout);
    (void)munmap(patch, size);
    return 0;
}

static int run_diff(const struct arguments *args, struct error *err)
{
    bool as_patch = arguments_has(args, &option_patch);
    if (!as_patch && args->operand_count > 1)
        return changes_print(args, err);
    if (as_patch && args->operand_count == 1 && !arguments_has(args, &option_path) &&
        !arguments_has(args, &option_json))
        return patch_print(args->operands[0], err);
    return usage_refuse(err, "%s",
                        as_patch ? "--patch takes a sandbox and nothing else"
                                 : "FROM is missing: give a snapshot to compare with, or --patch");
}

static int run_cat(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    struct sandbox_id sandbox;
    struct snapshot_id snapshot;
    int r = lookup_open(args->operands[0], &client, &sandbox, err);
    if (r == 0)
        r = lookup_snapshot(client, &sandbox, args->operands[1], &snapshot, err);
    if (r < 0)
        return r;

    struct copy copy = {
        .client = client,
        .sandbox = sandbox,
        .user = arguments_text(args, &option_home, NULL),
        .snapshot = snapshot.text,
        .tally.is_quiet = true,
    };
    return copy_file_out_to_fd(&copy, args->operands[2], STDOUT_FILENO, err);
}

const struct command command_diff = {
    .name = "diff",
    .operands = "SANDBOX [FROM [TO]]",
    .summary = "List the files that have changed since a snapshot, or between two",
    .description = "FROM and TO are snapshots, by label or ID. Each line starts with A for added, M for modified "
                   "or D for removed. Contents are compared; time stamps do not count. With --patch there are no "
                   "snapshots: the project is compared with what --copy put in, and what git ignores is left out.",
    .options = COMMAND_OPTIONS(&option_path, &option_patch, &option_json),
    .operands_min = 1,
    .operands_max = 3,
    .run = run_diff,
};

const struct command command_snapshot_cat = {
    .name = "snapshot cat",
    .operands = "SANDBOX SNAPSHOT PATH",
    .summary = "Print a file as it was in a snapshot",
    .options = COMMAND_OPTIONS(&option_home),
    .operands_min = 3,
    .operands_max = 3,
    .run = run_cat,
};
