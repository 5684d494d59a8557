#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/output/print.h"
#include "cli/output/size.h"
#include "cli/template/name.h"
#include "cli/verbs/each.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"

#include <inttypes.h>

static const struct command_option option_all = {
    .name = "all", .letter = 'a', .help = "Also those with no tag, such as one that has only failed to build"
};

static struct cell cell_digest(const json_t *row, const char *key)
{
    const char *digits = strchr(field_text(row, key), ':');
    return cell_format("%.12s", digits ? digits + 1 : "");
}

static struct cell cell_cpus(const json_t *row, const char *key)
{
    uint64_t count = field_number(json_object_get(row, "resources"), key);
    return count ? cell_format("%" PRIu64, count) : (struct cell){ "" };
}

static struct cell cell_mib(const json_t *row, const char *key)
{
    uint64_t size_mib = field_number(json_object_get(row, "resources"), key);
    return cell_format("%s", size_mib ? size_format(size_mib << 20).text : "");
}

static const struct column columns[] = {
    { "TEMPLATE", "reference" },
    { "DIGEST", "content_hash", cell_digest },
    { "CPUS", "vcpu", cell_cpus },
    { "MEMORY", "memory_mib", cell_mib },
    { "DISK", "disk_mib", cell_mib },
    { "BUILT", "built_at", cell_age },
    { 0 },
};

static int run_ls(const struct arguments *args, struct error *err)
{
    CLEANUP(client_freep) struct client *client = NULL;
    json_auto_t *templates = NULL;
    struct api_path path;
    api_path_format(&path, "/v1/templates%s", arguments_has(args, &option_all) ? "?all=true" : "");
    int r = client_open(&client, err);
    if (r == 0)
        r = call_list(client, &path, &templates, err);
    if (r < 0 || arguments_has(args, &option_json))
        return r < 0 ? r : print_json(templates, err);

    json_auto_t *rows = json_array();
    for (size_t i = 0; r == 0 && i < json_array_size(templates); i++) {
        const json_t *template = json_array_get(templates, i);
        json_t *variants = json_object_get(template, "variants");
        r = json_array_size(variants) > 0
                ? json_array_extend(rows, variants)
                : json_array_append_new(rows, json_pack("{ss}", "reference", field_text(template, "name")));
    }
    return r < 0 ? error_no_memory(err) : print_list(args, columns, rows, err);
}

static int run_tag(const struct arguments *args, struct error *err)
{
    struct template_name source, tag;
    CLEANUP(client_freep) struct client *client = NULL;
    if (template_name_parse(args->operands[0], &source, err) < 0 ||
        template_name_parse(args->operands[1], &tag, err) < 0 || client_open(&client, err) < 0)
        return error_kind_code(err->kind);
    if (*tag.tag && strcmp(tag.name, source.name) != 0)
        return usage_refuse(err, "a tag stays within its template: build %s with --from %s", tag.name,
                            args->operands[0]);

    const char *wanted = *tag.tag ? tag.tag : tag.name;
    struct api_path path;
    api_path_format(&path, "/v1/templates/%s/tags/%s", source.name, wanted);
    json_auto_t *body = json_pack("{ss}", "source", source.tag);
    json_auto_t *template = NULL;
    int r = call_json(client, (struct api_request){ "PUT", path.text, .json = body }, &template, err);
    if (r < 0 || arguments_has(args, &option_json))
        return r < 0 ? r : print_json(template, err);
    print_line("%s:%s", source.name, wanted);
    return 0;
}

static int template_remove(const struct visit *visit, struct error *err)
{
    struct template_name name;
    int r = template_name_parse(visit->operand, &name, err);
    if (r < 0)
        return r;
    struct api_path path;
    api_path_format(&path, "/v1/templates/%s%s%s", name.name, *name.tag ? "/tags/" : "", name.tag);
    return visit_delete(visit, path.text, "name", visit->operand, err);
}

static int run_rm(const struct arguments *args, struct error *err)
{
    return each_operand(args, template_remove, err);
}

const struct command command_template_ls = {
    .name = "template ls",
    .alias = "template list",
    .summary = "List templates, with a line for each tag",
    .description = "The built-in templates code-interpreter and dev appear once they have been used.",
    .options = COMMAND_OPTIONS(&option_all, &option_quiet, &option_json),
    .run = run_ls,
};

const struct command command_template_tag = {
    .name = "template tag",
    .operands = "TEMPLATE[:TAG] NEW_TAG",
    .summary = "Give a further tag to a template's build",
    .options = COMMAND_OPTIONS(&option_json),
    .operands_min = 2,
    .operands_max = 2,
    .run = run_tag,
};

const struct command command_template_rm = {
    .name = "template rm",
    .operands = "TEMPLATE[:TAG]...",
    .summary = "Delete templates, or only a tag",
    .description = "It stops a build that is under way, and frees the cached steps that no other template uses. "
                   "Sandboxes that were made from the template live on.",
    .options = COMMAND_OPTIONS(&option_json),
    .operands_min = 1,
    .operands_max = OPERANDS_UNLIMITED,
    .run = run_rm,
};
