#include "cli/client/lookup.h"
#include "cli/client/sandbox.h"
#include "cli/output/print.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"

static const struct command_option option_stop = { "stop", .help = "Leave the sandbox stopped" };

static int run_rollback(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    struct sandbox_id sandbox;
    struct snapshot_id snapshot;
    int r = lookup_open(args->operands[0], &client, &sandbox, err);
    if (r == 0)
        r = lookup_snapshot(client, &sandbox, args->operands[1], &snapshot, err);
    if (r < 0)
        return r;

    json_auto_t *operation = NULL;
    r = sandbox_call_rollback(client, sandbox, snapshot, !arguments_has(args, &option_stop), &operation, err);
    if (r < 0 || arguments_has(args, &option_json))
        return r < 0 ? r : print_json(operation, err);
    print_line("%s", snapshot.text);
    return 0;
}

const struct command command_rollback = {
    .name = "rollback",
    .operands = "SANDBOX SNAPSHOT",
    .summary = "Put a sandbox back as it was in one of its snapshots",
    .description = "SNAPSHOT is an ID, a unique part of one, or a label, which means the newest that has it. All that "
                   "the sandbox has done since is lost. A full snapshot's processes carry on; a disk-only one boots. "
                   "The network policy and the audit log stay as they are now.",
    .options = COMMAND_OPTIONS(&option_stop, &option_json),
    .operands_min = 2,
    .operands_max = 2,
    .run = run_rollback,
};
