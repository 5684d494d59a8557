/* The verbs that look into snapshots. */
#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/client/lookup.h"
#include "cli/copy/file.h"
#include "cli/print.h"
#include "cli/verbs/verbs.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define PAGE_ITEMS "1000"
/* The server gives up sooner. */
#define SILENCE_MAX_MS ((uint64_t)10 * 60 * 1000)

static const struct command_option option_path = { "path", 0, OPTION_TEXT, "PATH",
                                                   "Only this absolute path and what lies below it" };
static const struct command_option option_home = { "user", 'u', OPTION_TEXT, "USER",
                                                   "Whose home a relative path starts from" };

static int change_print(const json_t *change, struct error *err)
{
    const char *path = field_text(change, "path");
    const char *encoded = field_text(change, "path_base64");
    CLEANUP(buffer_clear) struct buffer exact = { 0 };
    if (*encoded && base64_decode(encoded, strlen(encoded), &exact) < 0)
        return error_set(err, -EPROTO, "the server sent a malformed path");
    if (*encoded)
        path = (const char *)exact.data;

    char safe[4 * PATH_MAX];
    int letter = field_is(change, "change", "added") ? 'A' : field_is(change, "change", "removed") ? 'D' : 'M';
    bool needs_slash = field_is(change, "file_type", "directory") && strcmp(path, "/") != 0;
    printf("%c %s%s\n", letter, text_escape(path, strlen(path), safe, sizeof safe), needs_slash ? "/" : "");
    return 0;
}

static int page_get(struct client *client, struct api_path path, const char *cursor, json_t **page, struct error *err)
{
    int r = api_path_add(&path, "cursor", cursor, err);
    struct api_request request = {
        .method = "GET", .path = path.text, .silence_max_ms = SILENCE_MAX_MS, .doing = "Comparing"
    };
    return r < 0 ? r : call_json(client, request, page, err);
}

static int changes_get(struct client *client, const struct api_path *path, json_t *changes, struct error *err)
{
    json_auto_t *cursor = NULL;
    do {
        json_auto_t *page = NULL;
        int r = page_get(client, *path, json_string_value(cursor), &page, err);
        if (r < 0)
            return r;
        if (json_array_extend(changes, json_object_get(page, "data")) < 0)
            return error_set(err, -EPROTO, "the server at %s sent no list; check BERTH_URL", client->url);
        json_decref(cursor);
        cursor = json_incref(json_object_get(page, "next_cursor"));
    } while (json_is_string(cursor));
    return 0;
}

static int add_snapshot(struct client *client, struct sandbox_id sandbox, struct api_path *path, const char *name,
                        const char *text, struct error *err)
{
    struct snapshot_id snapshot;
    int r = lookup_snapshot(client, &sandbox, text, &snapshot, err);
    return r < 0 ? r : api_path_add(path, name, snapshot.text, err);
}

static int run_diff(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    struct sandbox_id sandbox;
    int r = lookup_open(args->operands[0], &client, &sandbox, err);
    if (r < 0)
        return r;

    struct api_path path;
    api_path_format(&path, "/v1/sandboxes/%s/diff?limit=" PAGE_ITEMS, sandbox.text);
    r = add_snapshot(client, sandbox, &path, "from", args->operands[1], err);
    if (r == 0 && args->operands[2])
        r = add_snapshot(client, sandbox, &path, "to", args->operands[2], err);
    if (r == 0)
        r = api_path_add(&path, "path", arguments_text(args, &option_path, NULL), err);
    json_auto_t *changes = json_array();
    if (r == 0)
        r = changes ? changes_get(client, &path, changes, err) : error_no_memory(err);
    if (r == 0 && arguments_has(args, &option_json))
        return print_json(changes, err);
    for (size_t i = 0; r == 0 && i < json_array_size(changes); i++)
        r = change_print(json_array_get(changes, i), err);
    return r;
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
    .operands = "SANDBOX FROM [TO]",
    .summary = "List the files that have changed since a snapshot, or between two",
    .description = "FROM and TO are snapshots, by label or ID. Each line starts with A for added, M for modified "
                   "or D for removed. Contents are compared; time stamps do not count.",
    .options = COMMAND_OPTIONS(&option_path, &option_json),
    .operands_min = 2,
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
