#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/client/lookup.h"
#include "cli/client/sandbox.h"
#include "cli/output/print.h"
#include "cli/verbs/each.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"

static const struct command_option option_disk_only = { "disk-only", .help = "Leave out memory and processes" };

static const struct column columns[] = {
    { "ID", "id" },
    { "LABEL", "label" },
    { "TYPE", "snapshot_type" },
    { "STATE", "state" },
    { "SIZE", "size_bytes", cell_size },
    { "CREATED", "created_at", cell_age },
    { "SANDBOX", "sandbox_id" },
    { 0 },
};

static int run_create(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    struct sandbox_id sandbox;
    json_auto_t *body = json_pack("{ss}", "snapshot_type", arguments_has(args, &option_disk_only) ? "disk" : "full");
    int r = field_set_text(body, "label", args->operands[1], err);
    if (r == 0)
        r = lookup_open(args->operands[0], &client, &sandbox, err);
    if (r < 0)
        return r;

    json_auto_t *snapshot = NULL;
    const struct sandbox_action take = { "POST", "/snapshots", "Taking the snapshot", body };
    r = sandbox_call_make(client, sandbox, &take, &snapshot, err);
    if (r < 0 || arguments_has(args, &option_json))
        return r < 0 ? r : print_json(snapshot, err);
    struct snapshot_id id;
    if (snapshot_id_parse(field_text(snapshot, "id"), &id) < 0)
        return error_set(err, -EPROTO, "the server sent no snapshot ID");
    print_line("%s", id.text);
    return 0;
}

static int run_ls(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    struct sandbox_id sandbox;
    const char *operand = args->operands[0];
    json_auto_t *snapshots = NULL;
    int r = operand ? lookup_open(operand, &client, &sandbox, err) : client_open(&client, err);
    if (r == 0)
        r = lookup_snapshots(client, operand ? &sandbox : NULL, NULL, &snapshots, err);
    return r < 0 ? r : print_list(args, columns, snapshots, err);
}

static int snapshot_remove(const struct visit *visit, struct error *err)
{
    struct snapshot_id id;
    int r = lookup_snapshot(visit->client, NULL, visit->operand, &id, err);
    if (r < 0)
        return r;
    struct api_path path;
    api_path_format(&path, "/v1/snapshots/%s", id.text);
    return visit_delete(visit, path.text, "id", id.text, err);
}

static int run_rm(const struct arguments *args, struct error *err)
{
    return each_operand(args, snapshot_remove, err);
}

static int run_auto(const struct arguments *args, struct error *err)
{
    bool is_on = strcmp(args->operands[1], "on") == 0;
    if (!is_on && strcmp(args->operands[1], "off") != 0)
        return usage_refuse(err, "give on or off, not \"%s\"", args->operands[1]);

    CLEANUP(client_freep) struct client *client = NULL;
    struct sandbox_id sandbox;
    json_auto_t *operation = NULL;
    const struct sandbox_action action = { "POST", is_on ? ":enable_snapshots" : ":disable_snapshots" };
    int r = lookup_open(args->operands[0], &client, &sandbox, err);
    if (r == 0)
        r = sandbox_call_act(client, sandbox, &action, &operation, err);
    return r == 0 && arguments_has(args, &option_json) ? print_json(operation, err) : r;
}

const struct command command_snapshot_create = {
    .name = "snapshot take",
    .alias = "snapshot",
    .operands = "SANDBOX [LABEL]",
    .summary = "Save a sandbox as it is now, and print the snapshot's ID",
    .description = "The sandbox goes on. The snapshot stays, even without it, until `berth snapshot rm`. See also "
                   "`berth snapshot ls`, `berth snapshot auto`, `berth rollback` and `berth create --snapshot`.",
    .options = COMMAND_OPTIONS(&option_disk_only, &option_json),
    .operands_min = 1,
    .operands_max = 2,
    .run = run_create,
};

const struct command command_snapshot_ls = {
    .name = "snapshot ls",
    .alias = "snapshot list",
    .operands = "[SANDBOX]",
    .summary = "List snapshots, newest first",
    .options = COMMAND_OPTIONS(&option_quiet, &option_json),
    .operands_max = 1,
    .run = run_ls,
};

const struct command command_snapshot_rm = {
    .name = "snapshot rm",
    .operands = "SNAPSHOT...",
    .summary = "Delete snapshots, which harms nothing made from them",
    .description = "A SNAPSHOT is an ID, a unique label or a unique part of an ID.",
    .options = COMMAND_OPTIONS(&option_json),
    .operands_min = 1,
    .operands_max = OPERANDS_UNLIMITED,
    .run = run_rm,
};

const struct command command_snapshot_auto = {
    .name = "snapshot auto",
    .operands = "SANDBOX on|off",
    .summary = "Turn a sandbox's rolling snapshots on or off",
    .options = COMMAND_OPTIONS(&option_json),
    .operands_min = 2,
    .operands_max = 2,
    .run = run_auto,
};
