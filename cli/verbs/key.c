/* `berth key ...`: a tenant's API keys. */
#include "cli/client/field.h"
#include "cli/output/print.h"
#include "cli/verbs/each.h"
#include "cli/verbs/tenant.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"

static const struct command_option option_role = { "role", 0, OPTION_TEXT, "ROLE",
                                                   "viewer, member (the default), admin or operator" };
static const struct command_option option_name = { "name", 0, OPTION_TEXT, "TEXT", "What it is for" };
static const struct command_option option_expires = { "expires", 0, OPTION_TEXT, "DURATION", "Such as 12h or 90d" };

static int run_create(const struct arguments *args, struct error *err)
{
    struct api_path path = { "/v1/keys" };
    json_auto_t *body = json_object();
    json_auto_t *key = NULL;
    int r = api_path_add_options(&path, args, COMMAND_OPTIONS(&option_tenant), err);
    if (r < 0 || (r = field_set_text(body, "role", arguments_text(args, &option_role, NULL), err)) < 0 ||
        (r = field_set_text(body, "name", arguments_text(args, &option_name, NULL), err)) < 0 ||
        (r = field_set_text(body, "expires_in", arguments_text(args, &option_expires, NULL), err)) < 0 ||
        (r = call_once("POST", &path, body, &key, err)) < 0)
        return r;
    if (arguments_has(args, &option_json))
        return print_json(key, err);
    print_line("%s", field_text(key, "key"));
    return 0;
}

static int run_ls(const struct arguments *args, struct error *err)
{
    static const struct column columns[] = {
        { "ID", "id" },
        { "ROLE", "role" },
        { "NAME", "name" },
        { "CREATED", "created_at", cell_age },
        { "EXPIRES", "expires_at" },
        { 0 },
    };
    struct api_path path = { "/v1/keys" };
    CLEANUP(client_freep) struct client *client = NULL;
    json_auto_t *keys = NULL;
    int r = api_path_add_options(&path, args, COMMAND_OPTIONS(&option_tenant), err);
    if (r == 0 && (r = client_open(&client, err)) == 0)
        r = call_list(client, &path, &keys, err);
    return r < 0 ? r : print_list(args, columns, keys, err);
}

/* The operand is not repeated in the error, for the key itself is a likely mistake. */
static int key_revoke(const struct visit *visit, struct error *err)
{
    if (!name_is_valid(visit->operand) || strncmp(visit->operand, "key_", strlen("key_")) != 0)
        return usage_refuse(err, "a key's ID starts with key_: `berth key ls` lists them");
    struct api_path path;
    api_path_format(&path, "/v1/keys/%s", visit->operand);
    int r = api_path_add_options(&path, visit->args, COMMAND_OPTIONS(&option_tenant), err);
    return r < 0 ? r : visit_delete(visit, path.text, "id", visit->operand, err);
}

static int run_revoke(const struct arguments *args, struct error *err)
{
    return each_operand(args, key_revoke, err);
}

const struct command command_key_create = {
    .name = "key create",
    .summary = "Make an API key",
    .description = "Prints the key, which is kept nowhere. These commands need an admin's key.",
    .options = COMMAND_OPTIONS(&option_role, &option_name, &option_expires, &option_tenant, &option_json),
    .run = run_create,
};

const struct command command_key_ls = {
    .name = "key ls",
    .alias = "key list",
    .summary = "List the API keys",
    .options = COMMAND_OPTIONS(&option_tenant, &option_quiet, &option_json),
    .run = run_ls,
};

const struct command command_key_revoke = {
    .name = "key revoke",
    .operands = "ID...",
    .summary = "Revoke API keys",
    .options = COMMAND_OPTIONS(&option_tenant, &option_json),
    .operands_min = 1,
    .operands_max = OPERANDS_UNLIMITED,
    .run = run_revoke,
};
