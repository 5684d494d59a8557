#include "cli/client/field.h"
#include "cli/mcp/server.h"
#include "cli/output/report.h"
#include "cli/project/project.h"
#include "cli/verbs/request.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"

#define SANDBOXES_DEFAULT 8
#define OUTPUT_DEFAULT_BYTES 20000
/* In case we are killed before we can delete them. An agent may wait a night for its user. */
#define ORPHAN_IDLE_TIMEOUT "24h"

static const struct command_option option_keep = { "keep", .help = "Keep its sandboxes and snapshots when it ends" };
static const struct command_option option_max_sandboxes = {
    "max-sandboxes", 0, OPTION_NUMBER, "N", "How many the agent may have at once (default: 8)", 1, 1000
};
static const struct command_option option_max_output = {
    "max-output", 0, OPTION_NUMBER, "BYTES", "Cut what a tool returns to this (default: 20000)", 1000, 1000000
};

static int request_make(const struct arguments *args, json_t **out, struct error *err)
{
    if (strcmp(arguments_text(args, &option_policy, ""), "-") == 0)
        return usage_refuse(err, "standard input carries the protocol, so --policy needs a file");
    int r = request_for_sandbox(args, out, err);
    if (r < 0)
        return r;

    if (!json_object_get(*out, "network_policy") && json_object_set_new(*out, "network_policy", policy_closed()) < 0)
        return error_no_memory(err);
    return arguments_has(args, &option_keep) ? 0 : request_make_temporary(*out, ORPHAN_IDLE_TIMEOUT, err);
}

static int kept_report(const struct estate *estate, struct error *err)
{
    json_auto_t *sandboxes = NULL;
    int r = estate_sandboxes(estate, &sandboxes, err);
    for (size_t i = 0; i < json_array_size(sandboxes); i++)
        report("kept the sandbox %s", field_text(json_array_get(sandboxes, i), "id"));
    return r;
}

static int run_mcp(const struct arguments *args, struct error *err)
{
    CLEANUP(estate_clear)
    struct estate estate = { .sandboxes_max = arguments_number(args, &option_max_sandboxes, SANDBOXES_DEFAULT),
                             .output_max_bytes = arguments_number(args, &option_max_output, OUTPUT_DEFAULT_BYTES),
                             .is_kept = arguments_has(args, &option_keep),
                             .record_fd = -1 };
    const char *project = arguments_text(args, &option_copy, NULL);
    int r = request_make(args, &estate.request, err);
    if (r == 0 && project)
        r = project_open(project, estate.request, &estate.folder, err);
    if (r == 0)
        r = estate_open(&estate, err);
    if (r < 0)
        return r;

    if (isatty(STDIN_FILENO))
        report("waiting for an MCP client, which should start this command itself; Ctrl-D ends it");
    r = server_run(&estate, err);
    return r == 0 && estate.is_kept ? kept_report(&estate, err) : r;
}

const struct command command_mcp = {
    .name = "mcp",
    .summary = "Give an agent sandboxes, by the Model Context Protocol on stdio",
    .description =
        "The options hold for every sandbox that the agent makes, and it cannot change them. It reaches only "
        "the sandboxes and snapshots that it has made, which are deleted when this ends.",
    .options = COMMAND_OPTIONS(POLICY_OPTIONS, &option_copy, &option_keep, &option_max_sandboxes, &option_max_output,
                               &option_template, &option_cpus, &option_memory, &option_disk, &option_env, &option_label,
                               &option_host_label, &option_idle_timeout),
    .run = run_mcp,
};
