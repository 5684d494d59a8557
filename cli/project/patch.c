/* The sandbox only lists and packs files. Every decision is made here, and the patch is written by this host's git. */
#include "cli/client/field.h"
#include "cli/client/sandbox.h"
#include "cli/copy/helper.h"
#include "cli/output/report.h"
#include "cli/output/size.h"
#include "cli/project/git.h"
#include "cli/project/import.h"
#include "cli/project/names.h"
#include "cli/project/project.h"
#include "cli/project/rules.h"
#include "cli/signals.h"
#include "lib/cleanup.h"
#include "lib/fs.h"

#include <string.h>

#define LISTING_MAX_BYTES ((uint64_t)128 * 1024 * 1024)
#define REF_BEFORE "refs/berth/before"
#define REF_AFTER "refs/berth/after"

#define LIST_SCRIPT "cd " PROJECT_LINK "/ && find . -name .git -prune -o \\( -type f -o -type l \\) -print0"
#define PACK_SCRIPT "cd " PROJECT_LINK "/ && tar -cf - --format=gnu --hard-dereference --no-recursion --null -T -"

struct patching {
    struct copy copy;
    struct scratch scratch;
    struct folder folder;
    json_t *copied;               /* The names that went in, which count as tracked. */
    json_t *kept, *added, *rules; /* The names that are there now: copied, not copied, and any .gitignore. */
};

static void patching_clear(struct patching *patching)
{
    scratch_remove(&patching->scratch);
    json_decref(patching->copied);
    json_decref(patching->kept);
    json_decref(patching->added);
    json_decref(patching->rules);
}

struct download {
    int fd;
    uint64_t size_bytes, max_bytes;
    struct tally *tally;
};

static int download_take(void *context, struct span bytes, struct error *err)
{
    struct download *download = context;
    download->size_bytes += bytes.size;
    if (download->size_bytes > download->max_bytes)
        return error_refuse(err, ERROR_TOO_LARGE, "the sandbox sent more than %s; delete or ignore some of its files",
                            size_format(download->max_bytes).text);
    tally_add(download->tally, bytes.size);
    int r = fd_write_all(download->fd, bytes.data, bytes.size, deadline_in(0));
    return r < 0 ? error_errno(err, r, "cannot write a temporary file") : 0;
}

/* Gives a file with the script's output. It reads `names`, unless that is NULL. */
static int script_run(struct patching *patching, const char *script, json_t *names, uint64_t max_bytes, int *out,
                      struct error *err)
{
    CLEANUP(closep) int input = -1;
    int r = names ? names_to_file(names, &input, err) : 0;
    if (r == 0)
        r = scratch_file(&patching->scratch, out, err);
    if (r < 0)
        return r;
    json_auto_t *command = json_pack("{s[sss]ss}", "command", "sh", "-c", script, "user", "root");
    struct download download = { .fd = *out, .max_bytes = max_bytes, .tally = &patching->copy.tally };
    return helper_run(&patching->copy, command, input, (struct outlet){ .take = download_take, .context = &download },
                      NULL, err);
}

static int project_find(struct patching *patching, struct error *err)
{
    json_auto_t *sandbox = NULL;
    struct node archive = { 0 };
    int r = sandbox_call_get(patching->copy.client, patching->copy.sandbox, &sandbox, err);
    if (r == 0)
        r = copy_stat_guest(&patching->copy, PROJECT_ARCHIVE, true, &archive, err);
    if (r < 0)
        return r;
    if (archive.kind == NODE_ABSENT)
        return error_refuse(err, ERROR_NOT_FOUND, "the sandbox has no project; `berth create --copy DIR` puts one in");

    /* In a repository, `git apply` reads paths from the top, and silently passes over those outside its directory. */
    const char *path = field_text(json_object_get(sandbox, "metadata"), PROJECT_LABEL);
    if (access(path, F_OK) == 0)
        return folder_open(path, &patching->folder, err);
    report("the project's folder is not known on this host, so the patch's paths start from it, not from a repository");
    return 0;
}

static int side_import(struct patching *patching, const char *script, json_t *wanted, struct import import,
                       struct error *err)
{
    CLEANUP(closep) int archive = -1;
    import.prefix = patching->folder.prefix;
    int r = script_run(patching, script, wanted, PROJECT_MAX_BYTES, &archive, err);
    return r != 0 ? r : import_commit(&patching->scratch, archive, import, err);
}

static int files_list(struct patching *patching, struct error *err)
{
    CLEANUP(closep) int fd = -1;
    CLEANUP(buffer_clear) struct buffer list = { 0 };
    int r = script_run(patching, LIST_SCRIPT, NULL, LISTING_MAX_BYTES, &fd, err);
    if (r == 0)
        r = scratch_read(fd, &list, err);

    size_t position = 0;
    for (const char *name = NULL; r == 0 && (name = names_next(&list, &position));) {
        r = name_admit(name, &name, err);
        if (r == 0 && name)
            r = names_add(json_object_get(patching->copied, name) ? patching->kept : patching->added, name, err);
        if (r == 0 && name && rules_are_in(name))
            r = names_add(patching->rules, name, err);
    }
    return r;
}

static int ignored_drop(struct patching *patching, struct error *err)
{
    if (json_object_size(patching->added) == 0)
        return 0;
    CLEANUP(closep) int archive = -1;
    int r = script_run(patching, PACK_SCRIPT, patching->rules, LISTING_MAX_BYTES, &archive, err);
    return r != 0 ? r : rules_apply(&patching->scratch, &patching->folder, archive, patching->added, err);
}

/* Git takes a directory with a HEAD, objects and refs for a repository, and runs the commands that its config names. */
static void heads_drop(json_t *added)
{
    const char *name = NULL;
    json_t *unused = NULL;
    void *next = NULL;
    json_object_foreach_safe (added, next, name, unused) {
        const char *slash = strrchr(name, '/');
        if (strcmp(slash ? slash + 1 : name, "HEAD") != 0)
            continue;
        report("the new file %s is left out, since git could then take its directory for a repository", name);
        json_object_del(added, name);
    }
}

static int sides_compare(const struct scratch *scratch, int *out, struct error *err)
{
    CLEANUP(closep) int fd = -1;
    int r = scratch_file(scratch, &fd, err);
    if (r == 0)
        r = git_run((struct git){ scratch->path, scratch },
                    GIT_ARGUMENTS("diff-tree", "-r", "--patch", "--binary", "--no-renames", REF_BEFORE, REF_AFTER), -1,
                    fd, err);
    if (r == 0)
        *out = take_fd(&fd);
    return r;
}

int project_patch(struct client *client, struct sandbox_id sandbox, int *out, struct error *err)
{
    CLEANUP(patching_clear)
    struct patching patching = { .copy = { .client = client, .sandbox = sandbox },
                                 .folder = FOLDER_UNKNOWN,
                                 .copied = json_object(),
                                 .kept = json_object(),
                                 .added = json_object(),
                                 .rules = json_object() };
    int r = patching.copied && patching.kept && patching.added && patching.rules ? project_find(&patching, err)
                                                                                 : error_no_memory(err);
    /* Ctrl-C must come back to us, so that the scratch directory is removed. */
    if (r == 0)
        r = signals_catch(err);
    if (r == 0)
        r = scratch_make(&patching.scratch, err);
    if (r == 0)
        r = git_init(&patching.scratch, patching.folder.format, err);
    if (r == 0)
        r = side_import(&patching, "cat " PROJECT_ARCHIVE, NULL,
                        (struct import){ .ref = REF_BEFORE, .names = patching.copied }, err);
    if (r == 0)
        r = files_list(&patching, err);
    if (r == 0)
        r = ignored_drop(&patching, err);
    if (r == 0)
        heads_drop(patching.added);
    if (r == 0 && json_object_update(patching.kept, patching.added) < 0)
        r = error_no_memory(err);
    if (r == 0)
        r = side_import(&patching, PACK_SCRIPT, patching.kept, (struct import){ .ref = REF_AFTER }, err);
    return r != 0 ? r : sides_compare(&patching.scratch, out, err);
}
