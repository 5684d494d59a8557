/* `berth trace`. */
#include "cli/client/field.h"
#include "cli/output/print.h"
#include "cli/output/report.h"
#include "cli/verbs/tenant.h"
#include "cli/verbs/verbs.h"

static const struct command_option option_address = { "address", 0, OPTION_TEXT, "ADDRESS", "That was dialled" };
static const struct command_option option_port = { "port", 0, OPTION_TEXT, "PORT", "That was dialled" };
static const struct command_option option_source_address = { "source-address", 0, OPTION_TEXT, "ADDRESS",
                                                             "The host's" };
static const struct command_option option_source_port = { "source-port", 0, OPTION_TEXT, "PORT", "The host's" };
static const struct command_option option_limit = { "limit", 0, OPTION_TEXT, "N", "Up to 1000 (default: 100)" };

#define FILTERS                                                                                                        \
    &option_address, &option_port, &option_source_address, &option_source_port, &option_from, &option_to, &option_limit

static struct cell cell_end(const json_t *row, const char *key)
{
    const char *port = strcmp(key, "address") == 0 ? "port" : "source_port";
    return cell_format("%s:%u", field_text(row, key), (unsigned)field_number(row, port));
}

static int run(const struct arguments *args, struct error *err)
{
    static const struct column columns[] = {
        { "TIME", "time" },
        { "FROM", "source_address", cell_end },
        { "TO", "address", cell_end },
        { "NAME", "name" },
        { "TENANT", "tenant_id" },
        { "SANDBOX", "sandbox_id" },
        { "HOST", "host" },
        { 0 },
    };
    struct api_path path = { "/v1/connections" };
    json_auto_t *reply = NULL;
    int r = api_path_add_options(&path, args, COMMAND_OPTIONS(FILTERS), err);
    if (r < 0 || (r = call_once("GET", &path, NULL, &reply, err)) < 0 ||
        (r = print_list(args, columns, json_object_get(reply, "data"), err)) < 0)
        return r;
    if (field_flag(reply, "truncated"))
        report("older ones match too: narrow the search, or raise --limit");
    return report_unreached(reply);
}

const struct command command_trace = {
    .name = "trace",
    .summary = "Find whose sandbox made an outbound connection",
    .description = "It needs an operator's key. Attempts that failed are listed too, newest first.",
    .options = COMMAND_OPTIONS(FILTERS, &option_json),
    .run = run,
};
