#include "cli/copy/tree.h"

#include "cli/client/field.h"
#include "cli/copy/helper.h"
#include "cli/copy/tar.h"
#include "cli/signals.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <fcntl.h>
#include <signal.h>

#define PIPE_BYTES (1024 * 1024)

struct account {
    struct owner owner;
    char home[PATH_MAX];
};

static int account_ask(struct copy *copy, struct account *out, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer answer = { 0 };
    json_auto_t *command = json_pack("{s[sss]}", "command", "sh", "-c", "id -u && id -g && pwd");
    int r = field_set_text(command, "user", copy->user, err);
    if (r == 0)
        r = helper_run(copy, command, -1, OUTLET_TO_MEMORY, &answer, err);
    if (r != 0)
        return r;

    char *rest = (char *)answer.data;
    const char *uid_text = strsep(&rest, "\n");
    const char *gid_text = strsep(&rest, "\n");
    const char *home = strsep(&rest, "\n");
    uint64_t uid = 0;
    uint64_t gid = 0;
    if (!home || text_to_u64(uid_text, UINT32_MAX, &uid) < 0 || text_to_u64(gid_text, UINT32_MAX, &gid) < 0 ||
        text_copy(out->home, sizeof out->home, home) < 0)
        return error_set(err, -EPROTO, "the sandbox did not say who its user is");
    out->owner = (struct owner){ (uint32_t)uid, (uint32_t)gid };
    return 0;
}

/* Takes `argv`. tar runs as root, so a relative directory must first be joined to the user's home. */
static int tar_command(json_t *argv, const char *directory, const struct account *account, json_t **out,
                       struct error *err)
{
    json_t *cwd = *directory == '/' ? json_string(directory) : json_sprintf("%s/%s", account->home, directory);
    *out = json_pack("{sososs}", "command", argv, "cwd", cwd, "user", "root");
    return *out ? 0 : error_refuse(err, ERROR_INVALID, "a path in the sandbox must be valid UTF-8");
}

static int packer_command(struct copy *copy, const char *guest_path, json_t **out, struct error *err)
{
    struct place top;
    struct account account = { 0 };
    int r = place_of_path(guest_path, &top, err);
    if (r == 0 && *guest_path != '/')
        r = account_ask(copy, &account, err);
    if (r != 0)
        return r;

    bool is_content = !*top.name || strcmp(top.name, "..") == 0;
    json_t *argv = json_pack("[sssssss]", "tar", "--create", "--file=-", "--format=gnu", "--no-unquote", "--",
                             is_content ? "." : top.name);
    return tar_command(argv, is_content ? guest_path : top.directory, &account, out, err);
}

/* Directories that exist keep their owners and modes, and links to directories, such as /lib, stay links.
 * Their times must wait for the end, because libarchive does not put a directory's content right after it. */
static int unpacker_command(const char *directory, const struct account *account, json_t **out, struct error *err)
{
    json_t *argv = json_pack("[sssssss]", "tar", "--extract", "--file=-", "--delay-directory-restore",
                             "--numeric-owner", "--no-overwrite-dir", "--keep-directory-symlink");
    return tar_command(argv, directory, account, out, err);
}

/* Our half of a copy. It runs in a thread, at one end of a pipe, and closes that end when it is done. */
struct local_half {
    const char *source; /* NULL to extract. */
    const struct place *place;
    struct owner owner;
    struct tally *tally;
    int fd;
    int result;
    struct error err;
};

static void *local_half_run(void *context)
{
    struct local_half *half = context;
    if (half->source) {
        const struct tar_source source = { half->source, half->place->name, half->owner };
        half->result = tar_pack(&source, half->fd, half->tally, &half->err);
    } else {
        half->result = tar_extract(half->fd, half->place, half->tally, &half->err);
        char padding[PIPE_BUF];
        while (half->result == 0 && read(half->fd, padding, sizeof padding) > 0)
            continue;
    }
    closep(&half->fd);
    return NULL;
}

static int halves_run(struct copy *copy, json_t *command, struct local_half *half, struct error *err)
{
    int ends[2];
    int r = signals_catch(err);
    if (r < 0)
        return r;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, -errno, "cannot make a pipe");
    (void)fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
    bool is_inward = half->source != NULL;
    CLEANUP(closep) int fd = ends[is_inward ? 0 : 1];
    half->fd = ends[is_inward ? 1 : 0];

    pthread_t thread;
    r = pthread_create(&thread, NULL, local_half_run, half);
    if (r != 0) {
        closep(&half->fd);
        return error_errno(err, -r, "cannot start a thread");
    }
    r = helper_run(copy, command, is_inward ? fd : -1, OUTLET_TO(is_inward ? -1 : fd), NULL, err);
    closep(&fd);
    pthread_join(thread, NULL);

    /* When one half fails the other does too. The cause is with the one that did not merely lose its pipe. */
    bool is_local_fault =
        half->result < 0 && (r == 0 || (is_inward ? half->result != -EPIPE : r == signals_exit_code(SIGPIPE)));
    if (!is_local_fault)
        return r;
    *err = half->err;
    return half->result;
}

int copy_tree_in(struct copy *copy, const char *local_path, const struct place *place, struct error *err)
{
    struct account account = { 0 };
    json_auto_t *command = NULL;
    int r = account_ask(copy, &account, err);
    if (r == 0)
        r = unpacker_command(place->directory, &account, &command, err);
    struct local_half half = { .source = local_path, .place = place, .owner = account.owner, .tally = &copy->tally };
    return r != 0 ? r : halves_run(copy, command, &half, err);
}

int copy_tree_out(struct copy *copy, const char *guest_path, const struct place *place, struct error *err)
{
    json_auto_t *command = NULL;
    int r = packer_command(copy, guest_path, &command, err);
    struct local_half half = { .place = place, .tally = &copy->tally };
    return r != 0 ? r : halves_run(copy, command, &half, err);
}

int copy_archive_in(struct copy *copy, const char *guest_directory, struct error *err)
{
    /* We cannot rewrite the owners in the user's own archive, so the user unpacks it. */
    json_auto_t *command =
        json_pack("{s[sssss]}", "command", "tar", "--extract", "--file=-", "--no-same-owner", "--same-permissions");
    int r = field_set_text(command, "cwd", guest_directory, err);
    if (r == 0)
        r = field_set_text(command, "user", copy->user, err);
    return r < 0 ? r : helper_run(copy, command, STDIN_FILENO, OUTLET_TO_MEMORY, NULL, err);
}

int copy_archive_out(struct copy *copy, const char *guest_path, struct error *err)
{
    json_auto_t *command = NULL;
    int r = packer_command(copy, guest_path, &command, err);
    return r != 0 ? r : helper_run(copy, command, -1, OUTLET_TO(STDOUT_FILENO), NULL, err);
}
