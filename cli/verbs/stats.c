#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/client/lookup.h"
#include "cli/client/sandbox.h"
#include "cli/output/print.h"
#include "cli/output/size.h"
#include "cli/output/style.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"

#define REFRESH_MS 1000
#define CLEAR_SCREEN "\033[H\033[J"

static const struct command_option option_no_stream = { "no-stream", .help = "Print once, even on a terminal" };

static struct cell cell_percent(const json_t *row, const char *key)
{
    const json_t *percent = json_object_get(row, key);
    return percent ? cell_format("%.1f%%", json_real_value(percent)) : (struct cell){ "" };
}

static struct cell cell_seconds(const json_t *row, const char *key)
{
    return cell_format("%.1f s", (double)field_number(row, key) / 1e6);
}

static struct cell cell_memory(const json_t *row, const char *key)
{
    return cell_format("%s / %s", size_format(field_number(row, key)).text,
                       size_format(field_number(row, "memory_max")).text);
}

static struct cell cell_network(const json_t *row, const char *key)
{
    return cell_format("%s / %s", size_format(field_number(row, key)).text,
                       size_format(field_number(row, "network_tx_bytes")).text);
}

static const struct column columns[] = {
    { "ID", "sandbox_id" },
    { "NAME", "name" },
    { "CPU", "cpu_percent", cell_percent },
    { "CPU TIME", "cpu_usage_usec", cell_seconds },
    { "MEMORY / LIMIT", "memory_current", cell_memory },
    { "NET IN / OUT", "network_rx_bytes", cell_network },
    { "PIDS", "pids_current", cell_number },
    { 0 },
};

static int sandboxes_get(struct client *client, const struct arguments *args, json_t **out, struct error *err)
{
    if (args->operand_count == 0)
        return call_list(client, &(struct api_path){ "/v1/sandboxes?state=running" }, out, err);

    json_auto_t *sandboxes = json_array();
    for (size_t i = 0; i < args->operand_count; i++) {
        struct sandbox_id id;
        json_t *sandbox = NULL;
        int r = lookup_sandbox(client, args->operands[i], &id, err);
        if (r == 0)
            r = sandbox_call_get(client, id, &sandbox, err);
        if (r < 0)
            return r;
        if (json_array_append_new(sandboxes, sandbox) < 0)
            return error_no_memory(err);
    }
    *out = TAKE(sandboxes);
    return 0;
}

/* `samples` holds each sandbox's last CPU time, and when it was read. */
static void rate_add(json_t *row, json_t *samples)
{
    const char *id = field_text(row, "sandbox_id");
    const json_t *before = json_object_get(samples, id);
    uint64_t used_us = field_number(row, "cpu_usage_usec");
    uint64_t now_us = clock_monotonic_us();
    if (before && used_us >= field_number(before, "used_us"))
        json_object_set_new(row, "cpu_percent",
                            json_real(100.0 * (double)(used_us - field_number(before, "used_us")) /
                                      (double)(now_us - field_number(before, "at_us"))));
    json_object_set_new(samples, id, json_pack("{sIsI}", "used_us", (json_int_t)used_us, "at_us", (json_int_t)now_us));
}

static int row_add(struct client *client, const json_t *sandbox, json_t *samples, json_t *rows, struct error *err)
{
    struct sandbox_id id;
    if (sandbox_id_parse(field_text(sandbox, "id"), &id) < 0)
        return error_set(err, -EPROTO, "the server sent no sandbox ID");
    struct api_path path;
    api_path_format(&path, "/v1/sandboxes/%s/stats", id.text);
    json_auto_t *row = NULL;
    int r = call_get(client, path.text, &row, err);
    if (r < 0)
        return r;
    json_object_set(row, "name", json_object_get(sandbox, "name"));
    rate_add(row, samples);
    return json_array_append(rows, row) < 0 ? error_no_memory(err) : 0;
}

static int rows_get(struct client *client, const struct arguments *args, json_t *samples, json_t *rows,
                    struct error *err)
{
    json_auto_t *sandboxes = NULL;
    int r = sandboxes_get(client, args, &sandboxes, err);
    for (size_t i = 0; r == 0 && i < json_array_size(sandboxes); i++) {
        r = row_add(client, json_array_get(sandboxes, i), samples, rows, err);
        /* One that nobody asked for by name may have gone since the list was made. */
        if (r < 0 && args->operand_count == 0 && (err->kind == ERROR_NOT_FOUND || err->kind == ERROR_CONFLICT))
            r = 0;
    }
    return r;
}

static int run_stats(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    json_auto_t *samples = json_object();
    bool is_live =
        style_can_draw(stdout) && !arguments_has(args, &option_no_stream) && !arguments_has(args, &option_json);

    int r = client_open(&client, err);
    while (r == 0) {
        struct deadline refresh = deadline_in(REFRESH_MS);
        json_auto_t *rows = json_array();
        r = rows_get(client, args, samples, rows, err);
        if (r < 0 || !is_live)
            return r < 0 ? r : print_list(args, columns, rows, err);
        (void)fputs(CLEAR_SCREEN, stdout);
        r = print_list(args, columns, rows, err);
        deadline_sleep(refresh);
    }
    return r;
}

const struct command command_stats = {
    .name = "stats",
    .operands = "[SANDBOX...]",
    .summary = "Show what sandboxes use of CPU, memory and network",
    .description = "The default is every running sandbox. On a terminal it refreshes each second, until Ctrl-C.",
    .options = COMMAND_OPTIONS(&option_no_stream, &option_json),
    .operands_max = OPERANDS_UNLIMITED,
    .run = run_stats,
};
