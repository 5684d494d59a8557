/* `berth tenant ...`: the operator's verbs for tenants. */
#include "cli/verbs/tenant.h"

#include "cli/client/field.h"
#include "cli/output/print.h"
#include "cli/output/report.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/text.h"

#include <inttypes.h>

#define SILENCE_MS 300000
#define LIMIT_MAX (UINT64_C(1) << 40)

const struct command_option option_tenant = { "tenant", 0, OPTION_TEXT, "TENANT", "For an operator: whose" };
const struct command_option option_from = { "from", 0, OPTION_TEXT, "TIME",
                                            "Such as 2030-01-01 or 2030-01-01T12:00:00Z" };
const struct command_option option_to = { "to", 0, OPTION_TEXT, "TIME", "The end, likewise" };

static const struct limit {
    const char *key;
    struct command_option option;
} limits[] = {
    { "sandboxes", { "sandboxes", 0, OPTION_NUMBER, "N", "The most sandboxes, in any state", .max = LIMIT_MAX } },
    { "vcpu", { "cpus", 0, OPTION_NUMBER, "N", "The most vCPUs, running or paused", .max = LIMIT_MAX } },
    { "memory_mib", { "memory", 0, OPTION_SIZE, "SIZE", "The most memory, running or paused", .max = LIMIT_MAX } },
    { "storage_mib", { "storage", 0, OPTION_SIZE, "SIZE", "The most in disks and snapshots", .max = LIMIT_MAX } },
    { "requests_per_minute", { "rate", 0, OPTION_NUMBER, "N", "The most requests in a minute", .max = LIMIT_MAX } },
};
static const struct command_option option_unlimited = { "unlimited", 0, OPTION_TEXT, "LIMIT",
                                                        "Take away one of those five, such as cpus, or all" };
static const struct command_option option_allow_private = { "allow-private", 0, OPTION_TEXT, "CIDR",
                                                            "A private range that its policies may allow; or none" };

int api_path_add_options(struct api_path *path, const struct arguments *args,
                         const struct command_option *const *options, struct error *err)
{
    int r = 0;
    for (; r == 0 && *options; options++) {
        char name[NAME_SIZE];
        text_copy(name, sizeof name, (*options)->name);
        for (char *dash = name; (dash = strchr(dash, '-'));)
            *dash = '_';
        r = api_path_add(path, name, arguments_text(args, *options, NULL), err);
    }
    return r;
}

int call_once(const char *method, const struct api_path *path, const json_t *body, json_t **reply, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    int r = client_open(&client, err);
    struct api_request request = { .method = method, .path = path->text, .json = body, .silence_max_ms = SILENCE_MS };
    return r < 0 ? r : call_json(client, request, reply, err);
}

int report_unreached(const json_t *reply)
{
    const json_t *hosts = json_object_get(reply, "unreached_hosts");
    for (size_t i = 0; json_is_string(json_array_get(hosts, i)); i++)
        report("host %s did not answer, so what it has is missing", json_string_value(json_array_get(hosts, i)));
    return json_array_size(hosts) > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int limits_lift(const char *word, json_t *quota, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
        if ((strcmp(word, "all") == 0 || strcmp(word, limits[i].option.name) == 0) &&
            json_object_set_new(quota, limits[i].key, json_null()) < 0)
            return error_no_memory(err);
    return 0;
}

static int terms_read(const struct arguments *args, json_t *body, struct error *err)
{
    json_t *quota = json_object();
    if (json_object_set_new(body, "quota", quota) < 0)
        return error_no_memory(err);
    size_t position = 0;
    for (const char *word; (word = arguments_next(args, &option_unlimited, &position));) {
        json_auto_t *lifted = json_object();
        int r = limits_lift(word, lifted, err);
        if (r < 0 || json_object_size(lifted) == 0 || json_object_update(quota, lifted) < 0)
            return r < 0 ? r
                         : usage_refuse(err, "--unlimited: \"%s\" is not sandboxes, cpus, memory, storage, rate or all",
                                        word);
    }
    for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
        if (arguments_has(args, &limits[i].option) &&
            json_object_set_new(quota, limits[i].key,
                                json_integer((json_int_t)arguments_number(args, &limits[i].option, 0))) < 0)
            return error_no_memory(err);

    json_auto_t *ranges = json_array();
    position = 0;
    for (const char *text; (text = arguments_next(args, &option_allow_private, &position));)
        if (strcmp(text, "none") != 0 && json_array_append_new(ranges, json_string(text)) < 0)
            return usage_refuse(err, "--allow-private: \"%s\" is not a range", text);
    if (arguments_has(args, &option_allow_private) && json_object_set(body, "allow_private", ranges) < 0)
        return error_no_memory(err);
    return 0;
}

static struct cell cell_limit(const json_t *row, const char *key)
{
    uint64_t limit = field_number(json_object_get(row, "quota"), key);
    const json_t *held = json_object_get(json_object_get(row, "held"), key);
    if (held && limit)
        return cell_format("%lld / %" PRIu64, json_integer_value(held), limit);
    return limit ? cell_format("%" PRIu64, limit) : (struct cell){ "" };
}

static const struct column columns[] = {
    { "NAME", "name" },
    { "STATE", "state" },
    { "SANDBOXES", "sandboxes", cell_limit },
    { "CPUS", "vcpu", cell_limit },
    { "MEMORY MiB", "memory_mib", cell_limit },
    { "STORAGE MiB", "storage_mib", cell_limit },
    { "RATE", "requests_per_minute", cell_limit },
    { "ID", "id" },
    { 0 },
};

static int tenant_print(const struct arguments *args, json_t *tenant, struct error *err)
{
    json_auto_t *rows = json_pack("[O]", tenant);
    return arguments_has(args, &option_json) ? print_json(tenant, err) : print_list(args, columns, rows, err);
}

static int tenant_call(const struct arguments *args, const char *method, const char *suffix, const json_t *body,
                       json_t **tenant, struct error *err)
{
    const char *name = args->operands[0];
    if (name && !name_is_valid(name))
        return usage_refuse(err, "\"%s\" is not a tenant's name or ID: `berth tenant ls` lists them", name);
    struct api_path path = { "/v1/tenant" };
    if (name)
        api_path_format(&path, "/v1/tenants/%s%s", name, suffix);
    return call_once(method, &path, body, tenant, err);
}

static int run_create(const struct arguments *args, struct error *err)
{
    json_auto_t *body = json_object();
    json_auto_t *tenant = NULL;
    int r = field_set_text(body, "name", args->operands[0], err);
    if (r == 0 && (r = terms_read(args, body, err)) == 0)
        r = call_once("POST", &(struct api_path){ "/v1/tenants" }, body, &tenant, err);
    return r < 0 ? r : tenant_print(args, tenant, err);
}

static int run_set(const struct arguments *args, struct error *err)
{
    json_auto_t *body = json_object();
    json_auto_t *tenant = NULL;
    int r = terms_read(args, body, err);
    if (r == 0)
        r = tenant_call(args, "PATCH", "", body, &tenant, err);
    return r < 0 ? r : tenant_print(args, tenant, err);
}

static int run_ls(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    json_auto_t *tenants = NULL;
    int r = client_open(&client, err);
    if (r == 0)
        r = call_list(client, &(struct api_path){ "/v1/tenants" }, &tenants, err);
    return r < 0 ? r : print_list(args, columns, tenants, err);
}

/* The command's data is its action, if it has one. */
static int run_plain(const struct arguments *args, struct error *err)
{
    const char *action = args->command->data;
    json_auto_t *tenant = NULL;
    int r = tenant_call(args, action ? "POST" : "GET", action ? action : "", NULL, &tenant, err);
    return r < 0 ? r : tenant_print(args, tenant, err);
}

static int run_erase(const struct arguments *args, struct error *err)
{
    for (;;) {
        json_auto_t *tenant = NULL;
        progress_show("Erasing %s", args->operands[0]);
        int r = tenant_call(args, "DELETE", "", NULL, &tenant, err);
        progress_clear();
        if (r < 0 || field_is(tenant, "state", "erased"))
            return r < 0 ? r : tenant_print(args, tenant, err);
    }
}

#define TERMS                                                                                                          \
    &limits[0].option, &limits[1].option, &limits[2].option, &limits[3].option, &limits[4].option, &option_allow_private

const struct command command_tenant_create = {
    .name = "tenant create",
    ONE_OPERAND("TENANT"),
    .summary = "Make a tenant",
    .description = "Give it a key with `berth key create --tenant`. These commands need an operator's key.",
    .options = COMMAND_OPTIONS(TERMS, &option_json),
    .run = run_create,
};

const struct command command_tenant_set = {
    .name = "tenant set",
    ONE_OPERAND("TENANT"),
    .summary = "Change a tenant's quota or private ranges",
    .description = "A lower quota ends nothing that runs. The ranges that are given replace all from before.",
    .options = COMMAND_OPTIONS(TERMS, &option_unlimited, &option_json),
    .run = run_set,
};

const struct command command_tenant_ls = {
    .name = "tenant ls",
    .alias = "tenant list",
    .summary = "List the tenants",
    .options = COMMAND_OPTIONS(&option_quiet, &option_json),
    .run = run_ls,
};

const struct command command_tenant_show = {
    .name = "tenant show",
    .operands = "[TENANT]",
    .operands_max = 1,
    .summary = "Show a tenant's quota and what it holds; by default, your own",
    .options = COMMAND_OPTIONS(&option_json),
    .run = run_plain,
};

const struct command command_tenant_suspend = {
    .name = "tenant suspend",
    ONE_OPERAND("TENANT"),
    .summary = "Refuse a tenant's requests, and suspend its sandboxes",
    .options = COMMAND_OPTIONS(&option_json),
    .run = run_plain,
    .data = ":suspend",
};

const struct command command_tenant_resume = {
    .name = "tenant resume",
    ONE_OPERAND("TENANT"),
    .summary = "End a tenant's suspension",
    .options = COMMAND_OPTIONS(&option_json),
    .run = run_plain,
    .data = ":resume",
};

const struct command command_tenant_erase = {
    .name = "tenant erase",
    ONE_OPERAND("TENANT"),
    .summary = "Erase a suspended tenant, for good",
    .description = "Only its usage and the log of its connections stay, under its ID.",
    .options = COMMAND_OPTIONS(&option_json),
    .run = run_erase,
};
