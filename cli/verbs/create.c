#include "cli/verbs/create.h"

#include "cli/client/field.h"
#include "cli/client/lookup.h"
#include "cli/client/sandbox.h"
#include "cli/output/print.h"
#include "cli/output/report.h"
#include "cli/verbs/request.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"

#define TEMPORARY_IDLE_TIMEOUT "1h"

/* The API lets names repeat, but then neither sandbox could be called by its name. */
static int name_check(struct client *client, const char *name, struct error *err)
{
    json_auto_t *holders = NULL;
    int r = *name ? lookup_named(client, name, &holders, err) : 0;
    if (r == 0 && json_array_size(holders) > 0)
        return error_refuse(err, ERROR_CONFLICT, "the name \"%s\" is in use by %s; choose another, or `berth rm` it",
                            name, field_text(json_array_get(holders, 0), "id"));
    return r;
}

static int snapshot_set(struct client *client, const struct arguments *args, json_t *request, struct error *err)
{
    const char *text = arguments_text(args, &option_snapshot, NULL);
    struct snapshot_id id;
    if (!text)
        return 0;
    int r = lookup_snapshot(client, NULL, text, &id, err);
    return r < 0 ? r : field_set_text(request, "snapshot_id", id.text, err);
}

int create_from_arguments(struct client *client, const struct arguments *args, bool is_temporary, struct folder *folder,
                          struct sandbox_id *out, struct error *err)
{
    json_auto_t *request = NULL;
    int r = request_for_sandbox(args, &request, err);
    const char *project = arguments_text(args, &option_copy, NULL);
    if (r == 0 && is_temporary)
        r = request_make_temporary(request, TEMPORARY_IDLE_TIMEOUT, err);
    if (r == 0 && project)
        r = project_open(project, request, folder, err);
    if (r == 0)
        r = name_check(client, field_text(request, "name"), err);
    if (r == 0)
        r = snapshot_set(client, args, request, err);
    if (r == 0 && project)
        return project_create(client, request, folder, arguments_text(args, &option_user, NULL), out, err);
    return r < 0 ? r : sandbox_call_create(client, request, out, err);
}

static int run_create(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    struct sandbox_id id;
    int r = client_open(&client, err);
    if (r == 0)
        r = create_from_arguments(client, args, false, &FOLDER_UNKNOWN, &id, err);
    if (r != 0)
        return r;

    if (arguments_has(args, &option_json)) {
        json_auto_t *sandbox = NULL;
        r = sandbox_call_get(client, id, &sandbox, err);
        return r < 0 ? error_wrap(err, r, "created %s, but cannot read it", id.text) : print_json(sandbox, err);
    }
    puts(id.text);
    if (isatty(STDOUT_FILENO))
        report("it is running; enter it with `berth shell %s`",
               arguments_text(args, &option_name, strrchr(id.text, '-') + 1));
    return 0;
}

const struct command command_create = {
    .name = "create",
    .summary = "Create a sandbox, and print its ID",
    .description = "Returns when the sandbox is running. It stays until `berth rm`.",
    .options = COMMAND_OPTIONS(SANDBOX_OPTIONS, &option_copy, &option_env, &option_json),
    .run = run_create,
};
