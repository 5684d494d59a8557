#include "cli/client/lookup.h"
#include "cli/client/sandbox.h"
#include "cli/network/policy.h"
#include "cli/output/print.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"

static const struct command_option option_count = { "count", 'n', OPTION_NUMBER, "N", "How many (default: 1)", 1, 100 };
static const struct command_option option_offline = { "offline", .help = "Allow the children nothing" };

static int request_make(const struct arguments *args, json_t **out, struct error *err)
{
    json_auto_t *policy = NULL;
    int r = policy_from_arguments(args, &policy, err);
    if (r < 0)
        return r;
    if (arguments_has(args, &option_offline)) {
        if (policy)
            return usage_refuse(err, "--offline goes with no other option for the network");
        policy = policy_closed();
        if (!policy)
            return error_no_memory(err);
    }
    *out =
        json_pack("{sIsO*}", "count", (json_int_t)arguments_number(args, &option_count, 1), "network_policy", policy);
    return *out ? 0 : error_no_memory(err);
}

static int run_fork(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    json_auto_t *body = NULL;
    struct sandbox_id parent;
    int r = request_make(args, &body, err);
    if (r == 0)
        r = lookup_open(args->operands[0], &client, &parent, err);
    if (r < 0)
        return r;

    json_auto_t *reply = NULL;
    const struct sandbox_action fork = { "POST", ":fork", "Forking the sandbox", body };
    r = sandbox_call_make(client, parent, &fork, &reply, err);
    const json_t *children = json_object_get(reply, "sandboxes");
    if (r == 0 && !json_is_array(children))
        return error_set(err, -EPROTO, "the server sent no sandboxes");
    if (r < 0 || arguments_has(args, &option_json))
        return r < 0 ? r : print_json(children, err);

    for (size_t i = 0; i < json_array_size(children); i++) {
        struct sandbox_id child;
        if (sandbox_id_parse(json_string_value(json_object_get(json_array_get(children, i), "id")), &child) < 0)
            return error_set(err, -EPROTO, "the server sent no sandbox ID");
        print_line("%s", child.text);
    }
    return 0;
}

const struct command command_fork = {
    .name = "fork",
    .operands = "SANDBOX",
    .summary = "Copy a sandbox with its running processes, and print the IDs",
    .description = "It makes all of the children or none. They have the parent's network policy and secrets, unless "
                   "the options give a narrower policy in its place.",
    .options = COMMAND_OPTIONS(&option_count, POLICY_OPTIONS, &option_offline, &option_json),
    .operands_min = 1,
    .operands_max = 1,
    .run = run_fork,
};
