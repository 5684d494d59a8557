/* `berth audit export`: all of a tenant's audit logs. */
#include "cli/client/field.h"
#include "cli/network/audit_log.h"
#include "cli/output/print.h"
#include "cli/verbs/tenant.h"
#include "cli/verbs/verbs.h"
#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/id.h"
#include "lib/text.h"

#include <limits.h>

struct harvest {
    const struct arguments *args;
    struct client *client;
    size_t count;
    int exit_code;
};

static int line_append(void *text, const json_t *value, struct error *err)
{
    CLEANUP(freep) char *line = json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII);
    return line && buffer_printf(text, "%s\n", line) == 0 ? 0 : error_no_memory(err);
}

static int log_export(struct harvest *harvest, const char *id_text, struct error *err)
{
    struct sandbox_id id;
    if (sandbox_id_parse(id_text, &id) < 0)
        return error_set(err, -EBADMSG, "the server listed a malformed sandbox ID");
    struct api_path route;
    api_path_format(&route, "/v1/sandboxes/%s/audit", id.text);
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    json_auto_t *seal = NULL;
    int r = api_path_add_options(&route, harvest->args, COMMAND_OPTIONS(&option_tenant), err);
    if (r == 0)
        r = audit_log_read(harvest->client, &route, (struct audit_visitor){ line_append, &text }, &seal, err);
    /* It has been pruned since the list was made. */
    if (r < 0)
        return err->kind == ERROR_NOT_FOUND ? 0 : error_wrap(err, r, "%s", id.text);
    json_auto_t *last_line = json_pack("{sO?}", "seal", seal);
    if ((r = line_append(&text, last_line, err)) < 0)
        return r;

    char path[PATH_MAX];
    r = text_format(path, sizeof path, "%s/%s.jsonl", harvest->args->operands[0], id.text);
    if (r < 0 || (r = fs_replace(path, text.data, text.size, 0600)) < 0)
        return error_errno(err, r, "cannot write %s", path);
    harvest->count++;
    return 0;
}

static int page_export(void *context, const json_t *page, struct error *err)
{
    struct harvest *harvest = context;
    const json_t *logs = json_object_get(page, "data");
    harvest->exit_code |= report_unreached(page);
    int r = 0;
    for (size_t i = 0; r == 0 && i < json_array_size(logs); i++)
        r = log_export(harvest, field_text(json_array_get(logs, i), "sandbox_id"), err);
    return r;
}

static int run(const struct arguments *args, struct error *err)
{
    struct api_path route = { "/v1/audit-logs" };
    CLEANUP(client_freep) struct client *client = NULL;
    int r = fs_make_directories(args->operands[0], 0700);
    if (r < 0)
        return error_errno(err, r, "cannot make %s", args->operands[0]);
    if ((r = api_path_add_options(&route, args, COMMAND_OPTIONS(&option_tenant), err)) < 0 ||
        (r = client_open(&client, err)) < 0)
        return r;
    struct harvest harvest = { args, client };
    r = call_pages(client, &route, page_export, &harvest, err);
    if (r == 0)
        print_line("Exported %zu audit logs", harvest.count);
    return r < 0 ? r : harvest.exit_code;
}

const struct command command_audit_export = {
    .name = "audit export",
    .operands = "DIR",
    .summary = "Save the audit logs of all of a tenant's sandboxes, deleted ones included",
    .description = "Each goes to DIR/SANDBOX.jsonl, which `berth audit verify --file` can check.",
    .options = COMMAND_OPTIONS(&option_tenant),
    .operands_min = 1,
    .operands_max = 1,
    .run = run,
};
