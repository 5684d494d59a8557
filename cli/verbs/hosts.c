/* `berth host ...`: the operator's verbs for the hosts of a pool. */
#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/output/print.h"
#include "cli/output/report.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"
#include "lib/id.h"

#include <inttypes.h>

#define ROUND_SILENCE_MS 180000
#define WAITING "Waiting for the host"

static const struct command_option option_dry_run = {
    .name = "dry-run",
    .help = "Only say where each sandbox would go, or why it could not",
};
static const struct command_option option_force = {
    .name = "force",
    .letter = 'f',
    .help = "Give up, for good, the sandboxes that could not be recovered",
};

static struct cell cell_memory(const json_t *row, const char *key)
{
    return cell_format("%" PRIu64 " / %" PRIu64 " MiB", field_number(row, key), field_number(row, "memory_total_mib"));
}

static struct cell cell_labels(const json_t *row, const char *key)
{
    struct cell cell = { "" };
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(row, key), name, value) {
        const char *text = json_string_value(value);
        cell = cell_format("%s%s%s=%s", cell.text, cell.text[0] ? "," : "", name, text ? text : "");
    }
    return cell;
}

static const struct column host_columns[] = {
    { "NAME", "name" },
    { "STATE", "state" },
    { "VMS", "sandboxes_live", cell_number },
    { "FREE MEMORY", "memory_free_mib", cell_memory },
    { "DRIVER", "driver" },
    { "LABELS", "labels", cell_labels },
    { 0 },
};

static const struct column departure_columns[] = {
    { "SANDBOX", "sandbox_id" }, { "STATUS", "status" }, { "TO", "destination" }, { "REASON", "reason" }, { 0 },
};

static int run_ls(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    json_auto_t *hosts = NULL;
    int r = client_open(&client, err);
    if (r < 0 || (r = call_list(client, &(struct api_path){ "/v1/hosts" }, &hosts, err)) < 0)
        return r;
    return print_list(args, host_columns, hosts, err);
}

/* `suffix` follows the host's name in the path. */
static int host_call(const struct arguments *args, const char *method, const char *suffix, const char *doing,
                     json_t **reply, struct error *err)
{
    const char *name = args->operands[0];
    if (!name_is_valid(name))
        return usage_refuse(err, "\"%s\" is not a host's name: `berth host ls` lists them", name);
    CLEANUP(client_freep) struct client *client = NULL;
    int r = client_open(&client, err);
    if (r < 0)
        return r;
    struct api_path path;
    api_path_format(&path, "/v1/hosts/%s%s", name, suffix);
    struct api_request request = {
        .method = method, .path = path.text, .silence_max_ms = ROUND_SILENCE_MS, .doing = doing
    };
    return call_json(client, request, reply, err);
}

static int host_change(const struct arguments *args, const char *method, const char *suffix, struct error *err)
{
    json_auto_t *host = NULL;
    int r = host_call(args, method, suffix, WAITING, &host, err);
    if (r < 0)
        return r;
    if (!host)
        host = json_pack("{sssb}", "name", args->operands[0], "deleted", true);
    if (arguments_has(args, &option_json))
        return print_json(host, err);
    print_line("%s", args->operands[0]);
    return 0;
}

static int run_cordon(const struct arguments *args, struct error *err)
{
    return host_change(args, "POST", ":cordon", err);
}

static int run_uncordon(const struct arguments *args, struct error *err)
{
    return host_change(args, "POST", ":uncordon", err);
}

static int run_rm(const struct arguments *args, struct error *err)
{
    return host_change(args, "DELETE", arguments_has(args, &option_force) ? "?force=true" : "", err);
}

static int run_rebuild(const struct arguments *args, struct error *err)
{
    int r = host_call(args, "POST", ":rebuild", WAITING, NULL, err);
    if (r == 0)
        print_line("%s", args->operands[0]);
    return r;
}

static size_t count_with(const json_t *departures, const char *status)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(departures); i++)
        count += field_is(json_array_get(departures, i), "status", status);
    return count;
}

/* A round that moved nothing and has nothing under way is the last, so whatever arrived meanwhile is seen too. */
static int drain_rounds(const struct arguments *args, json_t *rows, uint64_t *unlisted, struct error *err)
{
    const char *suffix = arguments_has(args, &option_dry_run) ? ":drain?dry_run=true" : ":drain";
    const char *doing = WAITING;
    for (bool is_last = false; !is_last;) {
        json_auto_t *round = NULL;
        int r = host_call(args, "POST", suffix, doing, &round, err);
        if (r < 0)
            return r;
        const json_t *departures = json_object_get(round, "sandboxes");
        is_last = count_with(departures, "moved") + count_with(departures, "moving") == 0;
        *unlisted = field_number(round, "unlisted");
        for (size_t i = 0; i < json_array_size(departures); i++) {
            json_t *departure = json_array_get(departures, i);
            if ((is_last || field_is(departure, "status", "moved")) && json_array_append(rows, departure) < 0)
                return error_no_memory(err);
        }
        /* From now on the bar stays, while the next round is awaited. */
        size_t moved = count_with(rows, "moved");
        progress_count("Draining", moved,
                       moved + json_array_size(departures) - count_with(departures, "moved") + *unlisted);
        doing = NULL;
    }
    progress_clear();
    return 0;
}

static int run_drain(const struct arguments *args, struct error *err)
{
    json_auto_t *rows = json_array();
    uint64_t unlisted = 0;
    int r = drain_rounds(args, rows, &unlisted, err);
    if (r == 0)
        r = print_list(args, departure_columns, rows, err);
    if (r < 0)
        return r;
    size_t left = count_with(rows, "blocked") + count_with(rows, "waiting");
    if (left > 0)
        report("%zu of the sandboxes cannot leave %s", left, args->operands[0]);
    if (unlisted > 0)
        report("%" PRIu64 " more were not looked at", unlisted);
    return left + unlisted > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command command_host_ls = {
    .name = "host ls",
    .alias = "host list",
    .summary = "List the hosts",
    .description = "Like the other host commands, it needs an operator's key.",
    .options = COMMAND_OPTIONS(&option_quiet, &option_json),
    .run = run_ls,
};

const struct command command_host_cordon = {
    .name = "host cordon",
    ONE_OPERAND("HOST"),
    .summary = "Place no more sandboxes on a host",
    .description = "Those that run there go on. Suspended ones wake on another host, if one has room.",
    .options = COMMAND_OPTIONS(&option_json),
    .run = run_cordon,
};

const struct command command_host_uncordon = {
    .name = "host uncordon",
    ONE_OPERAND("HOST"),
    .summary = "Place sandboxes on a host again",
    .options = COMMAND_OPTIONS(&option_json),
    .run = run_uncordon,
};

const struct command command_host_drain = {
    .name = "host drain",
    ONE_OPERAND("HOST"),
    .summary = "Cordon a host and move its sandboxes to others",
    .description = "Their processes go on where they were. It exits with 1 if any sandbox cannot move, and says why. "
                   "If it is interrupted, the moves that have begun are finished; run it again for the rest.",
    .options = COMMAND_OPTIONS(&option_dry_run, &option_json),
    .run = run_drain,
};

const struct command command_host_rm = {
    .name = "host rm",
    ONE_OPERAND("HOST"),
    .summary = "Take a lost host off the list",
    .options = COMMAND_OPTIONS(&option_force, &option_json),
    .run = run_rm,
};

const struct command command_host_rebuild = {
    .name = "host rebuild",
    ONE_OPERAND("HOST"),
    .summary = "Have a host put its records back into the directory",
    .description = "It does so by itself when it starts or reconnects, but then sends only its last hours of usage.",
    .run = run_rebuild,
};
