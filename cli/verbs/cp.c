#include "cli/client/lookup.h"
#include "cli/copy/file.h"
#include "cli/copy/tree.h"
#include "cli/output/print.h"
#include "cli/output/report.h"
#include "cli/signals.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <fcntl.h>
#include <sys/stat.h>

static const struct command_option option_follow_link = { "follow-link", 'L', .help = "Follow SOURCE if it is a link" };
static const struct command_option option_owner = { "user", 'u', OPTION_TEXT, "USER",
                                                    "Whose home relative paths start from, and who owns the copy" };

struct order {
    struct location source, destination;
    bool follows_source;
};

static int local_stat(const char *path, bool follows, struct node *out, struct error *err)
{
    *out = (struct node){ 0 };
    /* What /dev/stdout or /dev/fd/N leads to may have no path. */
    if (!follows || !realpath(path, out->path))
        (void)text_copy(out->path, sizeof out->path, path);

    struct stat status;
    if (fstatat(AT_FDCWD, out->path, &status, follows ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : error_errno(err, -errno, "%s", path);
    out->kind = NODE_DATA;
    if (S_ISDIR(status.st_mode))
        out->kind = NODE_DIRECTORY;
    if (S_ISLNK(status.st_mode))
        out->kind = NODE_SYMLINK;
    out->mode = status.st_mode;
    out->size_bytes = (uint64_t)status.st_size;
    return 0;
}

static int source_check(const struct location *source, const struct node *found, struct error *err)
{
    const char *where = source->side == LOCATION_SANDBOX ? " in the sandbox" : "";
    if (found->kind == NODE_ABSENT)
        return error_refuse(err, ERROR_NOT_FOUND, "%s: no such file or directory%s", source->path, where);
    if (source->ends_in_slash && found->kind != NODE_DIRECTORY)
        return error_refuse(err, ERROR_INVALID, "%s is not a directory%s", source->path, where);
    return 0;
}

static int stream_copy_in(struct copy *copy, const struct location *destination, const struct node *found,
                          struct error *err)
{
    if (found->kind == NODE_DIRECTORY)
        return copy_archive_in(copy, found->path, err);
    if (destination->ends_in_slash)
        return error_refuse(err, ERROR_NOT_FOUND, "%s is not a directory", destination->path);
    return copy_file_in(copy, STDIN_FILENO, found->path, 0, err);
}

static int file_copy_in(struct copy *copy, const struct node *source, const struct place *place, struct error *err)
{
    char path[PATH_MAX];
    int r = place_to_path(place, path, err);
    if (r < 0)
        return r;
    CLEANUP(closep) int fd = open(source->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, -errno, "cannot read %s", source->path);
    copy->tally.total_bytes = source->size_bytes;
    return copy_file_in(copy, fd, path, S_ISREG(source->mode) ? source->mode : 0, err);
}

static int copy_in(struct copy *copy, const struct order *order, struct error *err)
{
    struct node found;
    int r = copy_stat_guest(copy, order->destination.path, true, &found, err);
    if (r < 0)
        return r;
    if (order->source.side == LOCATION_STREAM)
        return stream_copy_in(copy, &order->destination, &found, err);

    struct node source;
    struct place place;
    r = local_stat(order->source.path, order->follows_source, &source, err);
    if (r == 0)
        r = source_check(&order->source, &source, err);
    if (r == 0)
        r = place_choose(&order->source, source.kind, &order->destination, &found, &place, err);
    if (r < 0)
        return r;
    if (source.kind == NODE_DATA)
        return file_copy_in(copy, &source, &place, err);

    tally_expect_tree(&copy->tally, source.path);
    r = found.kind == NODE_ABSENT ? copy_make_directory(copy, place.directory, err) : 0;
    return r < 0 ? r : copy_tree_in(copy, source.path, &place, err);
}

/* Such as /dev/null or a named pipe, which must be written to and not replaced. */
static int device_copy_out(struct copy *copy, const struct node *source, const char *path, struct error *err)
{
    CLEANUP(closep) int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_errno(err, -errno, "cannot write %s", path);
    return copy_file_out_to_fd(copy, source->path, fd, err);
}

static int copy_out(struct copy *copy, const struct order *order, struct error *err)
{
    bool is_stream = order->destination.side == LOCATION_STREAM;
    struct node source;
    int r = copy_stat_guest(copy, order->source.path, order->follows_source || is_stream, &source, err);
    if (r == 0)
        r = source_check(&order->source, &source, err);
    if (r < 0)
        return r;
    if (is_stream && source.kind == NODE_DIRECTORY)
        return copy_archive_out(copy, source.path, err);
    if (is_stream) {
        copy->tally.is_quiet = true;
        return copy_file_out_to_fd(copy, source.path, STDOUT_FILENO, err);
    }

    struct node found;
    struct place place;
    r = local_stat(order->destination.path, true, &found, err);
    if (r == 0)
        r = place_choose(&order->source, source.kind, &order->destination, &found, &place, err);
    if (r < 0)
        return r;
    if (source.kind != NODE_DATA)
        return copy_tree_out(copy, source.path, &place, err);
    copy->tally.total_bytes = source.size_bytes;
    if (found.kind == NODE_DATA && !S_ISREG(found.mode))
        return device_copy_out(copy, &source, found.path, err);
    return copy_file_out(copy, &source, &place, err);
}

static int order_parse(const struct arguments *args, struct order *order, struct error *err)
{
    int r = location_parse(args->operands[0], &order->source, err);
    if (r == 0)
        r = location_parse(args->operands[1], &order->destination, err);
    if (r < 0)
        return r;
    if ((order->source.side == LOCATION_SANDBOX) == (order->destination.side == LOCATION_SANDBOX))
        return usage_refuse(err,
                            "exactly one of the two must be SANDBOX:PATH; write a local name with a colon as ./NAME");
    if (order->destination.side == LOCATION_STREAM && arguments_has(args, &option_json))
        return usage_refuse(err, "--json cannot be used when the copy goes to standard output");
    order->follows_source = arguments_has(args, &option_follow_link) || order->source.ends_in_slash;
    return 0;
}

static int run_cp(const struct arguments *args, struct error *err)
{
    struct order order;
    int r = order_parse(args, &order, err);
    if (r < 0)
        return r;

    bool is_inward = order.destination.side == LOCATION_SANDBOX;
    CLEANUP(client_freep) struct client *client = NULL;
    struct copy copy = { .user = arguments_text(args, &option_owner, NULL) };
    r = lookup_open(is_inward ? order.destination.sandbox : order.source.sandbox, &client, &copy.sandbox, err);
    if (r < 0)
        return r;
    copy.client = client;

    r = is_inward ? copy_in(&copy, &order, err) : copy_out(&copy, &order, err);
    progress_clear();
    if (r == -EINTR)
        return signals_exit_code(signals_take());
    if (r != 0 || !arguments_has(args, &option_json))
        return r;
    /* An archive that we only passed on was not counted. */
    bool is_counted = order.source.side != LOCATION_STREAM || copy.tally.entries > 0;
    json_auto_t *result = json_pack("{sssIsI}", "sandbox_id", copy.sandbox.text, "entries",
                                    (json_int_t)copy.tally.entries, "size_bytes", (json_int_t)copy.tally.size_bytes);
    if (!is_counted)
        json_object_update_new(result, json_pack("{snsn}", "entries", "size_bytes"));
    return print_json(result, err);
}

const struct command command_cp = {
    .name = "cp",
    .operands = "SOURCE DESTINATION",
    .summary = "Copy a file or a tree to or from a sandbox",
    .description =
        "One of the two is SANDBOX:PATH, where a relative path starts from the user's home. If DESTINATION is "
        "a directory the copy goes into it. DIR/. copies only what DIR holds.\n\n"
        "A dash is standard input or output: a file's bytes, or a tar archive if PATH is a directory.",
    .options = COMMAND_OPTIONS(&option_follow_link, &option_owner, &option_json),
    .operands_min = 2,
    .operands_max = 2,
    .run = run_cp,
};
