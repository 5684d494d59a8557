#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/output/print.h"
#include "cli/prompt.h"
#include "cli/verbs/each.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

static const struct column columns[] = {
    { "NAME", "name" },
    { "ID", "id" },
    { "VERSION", "version", cell_number },
    { "UPDATED", "updated_at", cell_age },
    { 0 },
};

/* The name is not repeated in the error, for NAME=VALUE is a likely mistake. */
static int secret_path(const char *name, struct api_path *out, struct error *err)
{
    if (!*name || *name == '.' || name[strspn(name, NAME_CHARACTERS)])
        return usage_refuse(err,
                            "a secret's name has only letters, digits, dots, - and _, and does not start with a dot");
    api_path_format(out, "/v1/secrets/%s", name);
    return 0;
}

static int run_set(const struct arguments *args, struct error *err)
{
    if (args->operand_count > 1)
        return usage_refuse(err, "the value is read from standard input, since other users can see a command line");
    const char *name = args->operands[0];
    CLEANUP(client_freep) struct client *client = NULL;
    json_auto_t *value = NULL;
    struct api_path path;
    int r = secret_path(name, &path, err);
    if (r == 0)
        r = client_open(&client, err);
    if (r == 0)
        r = prompt_secret(cell_format("Value of %s", name).text, &value, err);
    if (r < 0)
        return r;

    json_auto_t *body = json_pack("{sssO}", "name", name, "value", value);
    json_auto_t *secret = NULL;
    r = call_json(client, (struct api_request){ .method = "POST", .path = "/v1/secrets", .json = body }, &secret, err);
    if (r < 0 && err->kind == ERROR_CONFLICT)
        r = call_json(client, (struct api_request){ .method = "PUT", .path = path.text, .json = body }, &secret, err);
    if (r < 0 || arguments_has(args, &option_json))
        return r < 0 ? r : print_json(secret, err);
    print_line("%s", name);
    return 0;
}

static int run_ls(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    json_auto_t *secrets = NULL;
    int r = client_open(&client, err);
    if (r == 0)
        r = call_list(client, &(struct api_path){ "/v1/secrets" }, &secrets, err);
    return r < 0 ? r : print_list(args, columns, secrets, err);
}

static int secret_remove(const struct visit *visit, struct error *err)
{
    struct api_path path;
    int r = secret_path(visit->operand, &path, err);
    return r < 0 ? r : visit_delete(visit, path.text, "name", visit->operand, err);
}

static int run_rm(const struct arguments *args, struct error *err)
{
    return each_operand(args, secret_remove, err);
}

const struct command command_secret_set = {
    .name = "secret set",
    .operands = "SECRET",
    .summary = "Store a secret, or give it a new value",
    .description = "The value comes from standard input, less one final newline, or from a prompt. It can never be "
                   "read back. A sandbox uses it through --secret.",
    .options = COMMAND_OPTIONS(&option_json),
    .operands_min = 1,
    .operands_max = OPERANDS_UNLIMITED,
    .run = run_set,
};

const struct command command_secret_ls = {
    .name = "secret ls",
    .alias = "secret list",
    .summary = "List secrets, without their values",
    .options = COMMAND_OPTIONS(&option_quiet, &option_json),
    .run = run_ls,
};

const struct command command_secret_rm = {
    .name = "secret rm",
    .operands = "SECRET...",
    .summary = "Delete secrets",
    .options = COMMAND_OPTIONS(&option_json),
    .operands_min = 1,
    .operands_max = OPERANDS_UNLIMITED,
    .run = run_rm,
};
