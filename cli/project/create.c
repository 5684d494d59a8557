#include "cli/client/field.h"
#include "cli/client/sandbox.h"
#include "cli/copy/file.h"
#include "cli/copy/helper.h"
#include "cli/copy/tar.h"
#include "cli/output/report.h"
#include "cli/output/size.h"
#include "cli/project/project.h"
#include "cli/signals.h"
#include "lib/cleanup.h"

/* Prints where the copy is. A directory that exists would put files in the patch that nobody added. */
#define UNPACK_SCRIPT "mkdir \"./$1\" && cd \"./$1\" && tar -xpof " PROJECT_ARCHIVE " && printf %s \"$PWD\""

const struct command_option option_copy = { "copy", 0, OPTION_TEXT, "DIR",
                                            "Put this folder in its home, but for what git ignores" };

int project_open(const char *path, json_t *request, struct folder *out, struct error *err)
{
    int r = folder_open(path, out, err);
    if (r == 0 && json_object_set_new(json_object_get(request, "metadata"), PROJECT_LABEL, json_string(out->path)) < 0)
        return error_refuse(err, ERROR_INVALID, "the folder's own path must be valid UTF-8: %s", out->path);
    return r;
}

static int folder_pack(const struct folder *folder, int *out, struct error *err)
{
    CLEANUP(scratch_remove) struct scratch scratch = { "" };
    CLEANUP(closep) int fd = -1;
    json_auto_t *names = NULL;
    int r = scratch_make(&scratch, err);
    if (r == 0)
        r = scratch_file(&scratch, &fd, err);
    if (r == 0)
        r = folder_list(folder, &scratch, &names, err);
    /* Packing takes long, and the user may give up. */
    scratch_remove(&scratch);

    struct tally tally = { 0 };
    if (r == 0)
        r = tar_pack(&(struct tar_source){ .path = folder->path, .name = "", .chosen = names }, fd, &tally, err);
    if (r < 0)
        return r;
    if ((uint64_t)lseek(fd, 0, SEEK_END) > PROJECT_MAX_BYTES)
        return error_refuse(err, ERROR_TOO_LARGE, "it holds more than %s; have git ignore some, or use `berth cp`",
                            size_format(PROJECT_MAX_BYTES).text);
    if (tally.entries == 0)
        report("%s is empty, or git ignores all that it holds", folder->path);
    *out = take_fd(&fd);
    return 0;
}

static int archive_upload(struct copy *copy, int fd, struct error *err)
{
    copy->tally.total_bytes = (uint64_t)lseek(fd, 0, SEEK_END);
    (void)lseek(fd, 0, SEEK_SET);
    copy->client->interrupt_fd = signals_fd();
    int r = copy_file_in(copy, fd, PROJECT_ARCHIVE, 0644, err);
    copy->client->interrupt_fd = -1;
    return r == -EINTR ? signals_exit_code(signals_take()) : r;
}

static int archive_unpack(struct copy *copy, const char *name, const char *user, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer place = { 0 };
    json_auto_t *unpack = json_pack("{s[sssss]ss}", "command", "sh", "-c", UNPACK_SCRIPT, "sh", name, "cwd", "~");
    int r = field_set_text(unpack, "user", user, err);
    if (r == 0)
        r = helper_run(copy, unpack, -1, OUTLET_TO_MEMORY, &place, err);
    if (r != 0)
        return r;

    json_auto_t *link = json_pack("{s[ssss]ss}", "command", "ln", "-sfn", place.data, PROJECT_LINK, "user", "root");
    if (!link)
        return error_refuse(err, ERROR_INVALID, "the user's home in the sandbox must be valid UTF-8");
    return helper_run(copy, link, -1, OUTLET_TO_MEMORY, NULL, err);
}

int project_create(struct client *client, const json_t *request, const struct folder *folder, const char *user,
                   struct sandbox_id *out, struct error *err)
{
    CLEANUP(closep) int fd = -1;
    struct copy copy = { .client = client, .user = "root" };
    int r = folder_pack(folder, &fd, err);
    if (r < 0)
        return error_wrap(err, r, "cannot copy %s", folder->path);
    r = signals_catch(err);
    if (r == 0)
        r = sandbox_call_create(client, request, &copy.sandbox, err);
    if (r < 0)
        return r;

    r = archive_upload(&copy, fd, err);
    if (r == 0)
        r = archive_unpack(&copy, folder->name, user, err);
    progress_clear();
    struct error cause = { 0 };
    if (r == 0)
        *out = copy.sandbox;
    else if (sandbox_call_act(client, copy.sandbox, &sandbox_action_delete, NULL, &cause) < 0)
        report("cannot delete the sandbox %s: %s", copy.sandbox.text, cause.message);
    return r;
}
