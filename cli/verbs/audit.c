#include "cli/client/field.h"
#include "cli/client/lookup.h"
#include "cli/network/audit_log.h"
#include "cli/output/line.h"
#include "cli/output/print.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"

#include <inttypes.h>

static const struct command_option option_follow = { "follow", 'f', .help = "Go on with new records" };
static const struct command_option filter_kind = { "kind", 0, OPTION_TEXT, "KIND",
                                                   "Only lifecycle, exec, dns, egress or credential" };
static const struct command_option filter_verdict = { "verdict", 0, OPTION_TEXT, "VERDICT", "Only allow or deny" };

static void word_print(const char *before, const char *text)
{
    if (*text)
        line_write(stdout, "%s%s", before, text);
}

/* Each kind of record has only some of these fields. */
static int record_print(void *context, const json_t *record, struct error *err)
{
    (void)context;
    (void)err;
    printf("%5" PRIu64, field_number(record, "seq"));
    word_print("  ", field_text(record, "time"));
    word_print("  ", cell_format("%-10s", field_text(record, "kind")).text);

    word_print(" ", field_text(record, "action"));
    word_print(" of ", field_text(record, "parent_id"));
    word_print(" ", field_text(record, "snapshot_id"));
    word_print(" -> ", field_text(record, "state"));
    word_print(": ", field_text(record, "error"));

    const json_t *command = json_object_get(record, "command");
    for (size_t i = 0; json_is_string(json_array_get(command, i)); i++)
        word_print(" ", json_string_value(json_array_get(command, i)));
    word_print("  as ", field_text(record, "user"));

    word_print(" ", field_text(record, "verdict"));
    word_print(" ", field_text(record, "secret"));
    word_print(" ", field_text(record, "method"));
    word_print(" ", field_text(record, "host"));
    if (field_number(record, "port"))
        printf(":%" PRIu64, field_number(record, "port"));
    word_print("", field_text(record, "path"));
    if (field_flag(record, "summary"))
        printf(" %" PRIu64 " times", field_number(record, "count"));
    word_print("  ", field_text(record, "reason"));
    putchar('\n');
    return 0;
}

static int record_export(void *context, const json_t *record, struct error *err)
{
    (void)context;
    return print_json_line(record, err);
}

static int run_audit(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    struct sandbox_id sandbox;
    int r = lookup_open(args->operands[0], &client, &sandbox, err);
    if (r < 0)
        return r;
    struct api_path path;
    api_path_format(&path, "/v1/sandboxes/%s/audit", sandbox.text);
    r = api_path_add(&path, "kind", arguments_text(args, &filter_kind, NULL), err);
    if (r == 0)
        r = api_path_add(&path, "verdict", arguments_text(args, &filter_verdict, NULL), err);
    if (r < 0)
        return r;

    bool as_json = arguments_has(args, &option_json);
    struct audit_visitor visitor = { as_json ? record_export : record_print };
    if (arguments_has(args, &option_follow)) {
        setlinebuf(stdout);
        return audit_log_follow(client, &path, visitor, err);
    }

    json_auto_t *seal = NULL;
    r = audit_log_read(client, &path, visitor, &seal, err);
    if (r < 0 || !as_json || arguments_has(args, &filter_kind) || arguments_has(args, &filter_verdict))
        return r;
    json_auto_t *last_line = json_pack("{sO?}", "seal", seal);
    return print_json_line(last_line, err);
}

const struct command command_audit_show = {
    .name = "audit show",
    .alias = "audit",
    .operands = "SANDBOX",
    .summary = "Print a sandbox's audit log",
    .description = "The log outlives its sandbox, which must then be given by its whole ID. With --json and no other "
                   "option, the output is an export that `berth audit verify --file` can check.",
    .options = COMMAND_OPTIONS(&option_follow, &filter_kind, &filter_verdict, &option_json),
    .operands_min = 1,
    .operands_max = 1,
    .run = run_audit,
};
