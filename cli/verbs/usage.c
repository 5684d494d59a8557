/* `berth usage`. */
#include "cli/client/field.h"
#include "cli/output/print.h"
#include "cli/verbs/tenant.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"
#include "lib/usage_csv.h"

static const struct command_option option_step = { "step", 0, OPTION_TEXT, "STEP", "A row for each hour or day" };
static const struct command_option option_all = { "all", 'a',
                                                  .help = "For an operator: every tenant that is not erased" };
static const struct command_option option_csv = { "csv", .help = "Print CSV" };

static struct cell cell_real(const json_t *row, const char *key)
{
    return cell_format("%.3f", json_number_value(json_object_get(row, key)));
}

static const struct column columns[] = {
    { "TENANT", "tenant_id" },
    { "START", "start" },
    { "END", "end" },
    { "vCPU-SECONDS", "vcpu_seconds", cell_real },
    { "MEMORY GiB-SECONDS", "memory_gib_seconds", cell_real },
    { "STORAGE GiB-SECONDS", "storage_gib_seconds", cell_real },
    { "SENT BYTES", "sent_bytes", cell_number },
    { 0 },
};

static int csv_print(const json_t *rows, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    if (usage_csv_append(&text, rows) < 0)
        return error_no_memory(err);
    (void)fwrite(text.data, 1, text.size, stdout);
    return 0;
}

static int rows_add(const struct arguments *args, struct client *client, const char *tenant, json_t *rows,
                    struct error *err)
{
    struct api_path path = { "/v1/usage" };
    json_auto_t *reply = NULL;
    int r = api_path_add_options(&path, args, COMMAND_OPTIONS(&option_from, &option_to, &option_step), err);
    if (r < 0 || (r = api_path_add(&path, "tenant", tenant, err)) < 0 ||
        (r = call_get(client, path.text, &reply, err)) < 0)
        return r;
    return json_array_extend(rows, json_object_get(reply, "data")) < 0 ? error_no_memory(err) : 0;
}

static int run(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    json_auto_t *tenants = NULL;
    json_auto_t *rows = json_array();
    int r = client_open(&client, err);
    if (r == 0)
        r = arguments_has(args, &option_all)
                ? call_list(client, &(struct api_path){ "/v1/tenants" }, &tenants, err)
                : rows_add(args, client, arguments_text(args, &option_tenant, NULL), rows, err);
    for (size_t i = 0; r == 0 && i < json_array_size(tenants); i++)
        r = rows_add(args, client, field_text(json_array_get(tenants, i), "id"), rows, err);
    if (r < 0)
        return r;
    return arguments_has(args, &option_csv) ? csv_print(rows, err) : print_list(args, columns, rows, err);
}

const struct command command_usage = {
    .name = "usage",
    .summary = "Show what a tenant has used",
    .description = "It counts whole hours, for at most 32 days. The default is this month so far, in UTC.",
    .options =
        COMMAND_OPTIONS(&option_from, &option_to, &option_step, &option_tenant, &option_all, &option_csv, &option_json),
    .run = run,
};
