#include "cli/network/policy.h"
#include "cli/client/call.h"
#include "cli/client/lookup.h"
#include "cli/client/sandbox.h"
#include "cli/output/print.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"

static const struct command_option option_none = { "none", .help = "Allow nothing" };

static struct api_path policy_path(struct sandbox_id sandbox)
{
    struct api_path path;
    api_path_format(&path, "/v1/sandboxes/%s/network-policy", sandbox.text);
    return path;
}

static int run_show(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    struct sandbox_id sandbox;
    int r = lookup_open(args->operands[0], &client, &sandbox, err);
    if (r < 0)
        return r;

    json_auto_t *policy = NULL;
    r = call_get(client, policy_path(sandbox).text, &policy, err);
    if (r < 0 && err->kind == ERROR_NOT_FOUND) {
        /* Either there is no sandbox, or it has no policy and so reaches nothing. */
        r = sandbox_call_get(client, sandbox, NULL, err);
        policy = policy_closed();
    }
    return r < 0 ? r : print_json(policy, err);
}

static int run_set(const struct arguments *args, struct error *err)
{
    json_auto_t *policy = NULL;
    int r = policy_from_arguments(args, &policy, err);
    if (r < 0)
        return r;
    if (!policy != arguments_has(args, &option_none))
        return usage_refuse(err, "give either --none, or some of --allow, --profile, --secret and --policy");
    if (!policy)
        policy = policy_closed();

    CLEANUP(client_freep) struct client *client = NULL;
    struct sandbox_id sandbox;
    r = lookup_open(args->operands[0], &client, &sandbox, err);
    if (r < 0)
        return r;
    struct api_path path = policy_path(sandbox);
    json_auto_t *reply = NULL;
    r = call_json(client, (struct api_request){ .method = "PUT", .path = path.text, .json = policy }, &reply, err);
    return r == 0 && arguments_has(args, &option_json) ? print_json(reply, err) : r;
}

const struct command command_policy_show = {
    .name = "policy show",
    .alias = "policy",
    .operands = "SANDBOX",
    .summary = "Print a sandbox's network policy, as JSON",
    .description = "`berth policy set` changes it.",
    .options = COMMAND_OPTIONS(&option_json),
    .operands_min = 1,
    .operands_max = 1,
    .run = run_show,
};

const struct command command_policy_set = {
    .name = "policy set",
    .operands = "SANDBOX",
    .summary = "Replace a sandbox's network policy",
    .description = "It returns once the policy is enforced, on open connections too. To add to the present one:\n"
                   "berth policy dev | berth policy set dev --policy - --allow example.com",
    .options = COMMAND_OPTIONS(POLICY_OPTIONS, &option_none, &option_json),
    .operands_min = 1,
    .operands_max = 1,
    .run = run_set,
};
