#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/client/lookup.h"
#include "cli/output/print.h"
#include "cli/verbs/family.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"

static struct cell cell_branch(const json_t *row, const char *key)
{
    return cell_format("%s%s", field_text(row, "branch"), field_text(row, key));
}

static const struct column columns[] = {
    { "ID", "id", cell_branch }, { "NAME", "name" }, { "STATE", "state" }, { "CREATED", "created_at", cell_age }, { 0 },
};

static int run_tree(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    struct sandbox_id root;
    const char *operand = args->operands[0];
    json_auto_t *sandboxes = NULL;
    json_auto_t *rows = NULL;
    int r = operand ? lookup_open(operand, &client, &root, err) : client_open(&client, err);
    if (r == 0)
        r = call_list(client, &(struct api_path){ "/v1/sandboxes" }, &sandboxes, err);
    if (r == 0)
        r = family_arrange(sandboxes, operand ? root.text : NULL, &rows, err);
    if (r < 0)
        return r;

    bool is_drawn = !arguments_has(args, &option_json) && !arguments_has(args, &option_quiet);
    for (size_t i = 0; !is_drawn && i < json_array_size(rows); i++)
        json_object_del(json_array_get(rows, i), "branch");
    return print_list(args, columns, rows, err);
}

const struct command command_tree = {
    .name = "tree",
    .operands = "[SANDBOX]",
    .summary = "Show which sandboxes were forked from which",
    .description = "The children of a deleted sandbox form a tree of their own, under its ID.",
    .options = COMMAND_OPTIONS(&option_quiet, &option_json),
    .operands_max = 1,
    .run = run_tree,
};
