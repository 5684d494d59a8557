/* ls and inspect: what sandboxes there are. */
#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/client/sandbox.h"
#include "cli/output/print.h"
#include "cli/output/size.h"
#include "cli/verbs/each.h"
#include "cli/verbs/request.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"

static const struct command_option option_all = { "all", 'a', .help = "List those in every state (the default)" };
static const struct command_option filter_state = { "state", 0, OPTION_TEXT, "STATE", "Only those in this state" };
static const struct command_option filter_name = { "name", 0, OPTION_TEXT, "NAME", "Only those with this name" };
static const struct command_option filter_template = { "template", 0, OPTION_TEXT, "TEMPLATE",
                                                       "Only those from this template" };
static const struct command_option filter_label = { "label", 'l', OPTION_TEXT, "KEY=VALUE",
                                                    "Only those with this metadata" };

static struct cell cell_state(const json_t *sandbox, const char *key)
{
    const json_t *failure = sandbox_json_failure(sandbox);
    return failure ? cell_format("failed (%s)", field_text(failure, "reason"))
                   : cell_format("%s", field_text(sandbox, key));
}

static struct cell cell_cpus(const json_t *sandbox, const char *key)
{
    return cell_number(json_object_get(sandbox, "allocated"), key);
}

static struct cell cell_memory(const json_t *sandbox, const char *key)
{
    return cell_format("%s", size_format(field_number(json_object_get(sandbox, "allocated"), key) << 20).text);
}

static const struct column columns[] = {
    { "ID", "id" },
    { "NAME", "name" },
    { "STATE", "state", cell_state },
    { "TEMPLATE", "template" },
    { "CPUS", "vcpu", cell_cpus },
    { "MEMORY", "memory_mib", cell_memory },
    { "CREATED", "created_at", cell_age },
    { 0 },
};

static int filters_add(const struct arguments *args, struct api_path *path, struct error *err)
{
    static const struct command_option *const plain[] = { &filter_state, &filter_name, &filter_template };
    json_auto_t *labels = NULL;
    int r = request_pairs(args, &filter_label, &labels, err);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(plain); i++)
        r = api_path_add(path, plain[i]->name, arguments_text(args, plain[i], NULL), err);

    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (labels, key, value)
        if (r == 0)
            r = api_path_add(path, cell_format("metadata.%s", key).text, json_string_value(value), err);
    return r;
}

static int run_ls(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    json_auto_t *sandboxes = NULL;
    struct api_path path = { "/v1/sandboxes" };
    int r = filters_add(args, &path, err);
    if (r == 0)
        r = client_open(&client, err);
    if (r == 0)
        r = call_list(client, &path, &sandboxes, err);
    return r < 0 ? r : print_list(args, columns, sandboxes, err);
}

static int inspect_one(const struct visit *visit, struct error *err)
{
    json_auto_t *sandbox = NULL;
    int r = sandbox_call_get(visit->client, visit->id, &sandbox, err);
    return r < 0 ? r : print_json(sandbox, err);
}

static int run_inspect(const struct arguments *args, struct error *err)
{
    return each_sandbox(args, false, inspect_one, err);
}

const struct command command_ls = {
    .name = "ls",
    .alias = "list",
    .summary = "List sandboxes, newest first",
    .options = COMMAND_OPTIONS(&filter_state, &filter_name, &filter_template, &filter_label, &option_all, &option_quiet,
                               &option_json),
    .run = run_ls,
};

const struct command command_inspect = {
    .name = "inspect",
    .operands = "SANDBOX...",
    .summary = "Print all that is known of sandboxes, as JSON",
    .options = COMMAND_OPTIONS(&option_json),
    .operands_min = 1,
    .operands_max = OPERANDS_UNLIMITED,
    .run = run_inspect,
};
