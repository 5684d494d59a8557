/* The templates that the hosts report, and the tenant's own. Of the first, each distinct image and driver is a variant.
 * Of the others, each tag is. */
#include "services/api/core/fleet.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/native/page.h"
#include "services/api/native/record_json.h"
#include "services/api/native/templates/templates.h"

#include <string.h>
#include <sys/utsname.h>

static json_t *sizes_to_json(const Bus__Template *template)
{
    CLEANUP(json_decrefp) json_t *sizes = json_array();
    for (size_t i = 0; i < template->n_sizes; i++) {
        const Bus__TemplateSize *size = template->sizes[i];
        if (!size->resources)
            continue;
        const struct member members[] = {
            { "vcpu", value_u64(size->resources->vcpu) },
            { "memory_mib", value_u64(size->resources->memory_mib) },
            { "snapshot_hash", value_text(size->snapshot_hash) },
            { "warm_count", value_u64(size->warm_count) },
        };
        if (json_array_append_new(sizes, value_object(members, ARRAY_SIZE(members))) < 0)
            return NULL;
    }
    return TAKE(sizes);
}

/* `resources` is the size that a sandbox gets unless it asks for another. */
static json_t *variant_to_json(const Bus__Template *template, const char *tag, const char *driver,
                               const Bus__Resources *resources)
{
    /* All the hosts of an installation have one architecture. */
    struct utsname system = { 0 };
    (void)uname(&system);
    const struct member members[] = {
        { "reference", json_sprintf("%s:%s", template->name, tag) },
        { "content_hash", value_text(template->digest) },
        { "runtime", value_text(driver) },
        { "arch", value_text(system.machine) },
        { "built_at", value_time((int64_t) template->built_at_ms) },
        { "artifact_size_bytes", value_u64(template->size_bytes) },
        { "has_base_snapshot", json_boolean(template->n_sizes > 0) },
        { "base_snapshot_size_bytes", json_null() },
        { "snapshots", sizes_to_json(template) },
        { "resources", resources_to_json(resources) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

/* The list is in the order of names. Returns the template's variants, from an entry that is made if it is new, or NULL
 * without memory. */
static json_t *variants_for(json_t *list, const char *name, uint64_t created_at_ms, uint64_t updated_at_ms)
{
    size_t at = 0;
    while (at < json_array_size(list) && strcmp(field_text_or_empty(json_array_get(list, at), "name"), name) < 0)
        at++;
    if (strcmp(field_text_or_empty(json_array_get(list, at), "name"), name) != 0) {
        const struct member members[] = {
            { "name", value_text(name) },
            { "description", json_null() },
            { "variants", json_array() },
            { "created_at", value_time((int64_t)created_at_ms) },
            { "updated_at", value_time((int64_t)updated_at_ms) },
        };
        if (json_array_insert_new(list, at, value_object(members, ARRAY_SIZE(members))) < 0)
            return NULL;
    }
    return json_object_get(json_array_get(list, at), "variants");
}

static bool has_variant(const json_t *variants, const Bus__Host *host, const Bus__Template *template)
{
    for (size_t i = 0; i < json_array_size(variants); i++) {
        const json_t *variant = json_array_get(variants, i);
        if (strcmp(field_text_or_empty(variant, "content_hash"), template->digest) == 0 &&
            strcmp(field_text_or_empty(variant, "runtime"), host->driver) == 0)
            return true;
    }
    return false;
}

static int add_host_templates(void *list, const void *record)
{
    const Bus__Host *host = record;
    for (size_t i = 0; i < host->n_templates; i++) {
        const Bus__Template *template = host->templates[i];
        if (template_is_prepared_root(template->name))
            continue;
        json_t *variants = variants_for(list, template->name, template->built_at_ms, template->built_at_ms);
        if (!has_variant(variants, host, template) &&
            json_array_append_new(variants, variant_to_json(template, "latest", host->driver, host->defaults)) < 0)
            return -ENOMEM;
    }
    return 1;
}

static int add_own_template(void *list, const Bus__OwnTemplate *own)
{
    json_t *variants = variants_for(list, own->name, own->created_at_ms, own->updated_at_ms);
    for (size_t i = 0; variants && i < own->n_tags; i++) {
        const Bus__Build *build = template_pick(own, own->tags[i]->name);
        if (!build)
            continue;
        const Bus__Build__Outcome *outcome = build->outcome;
        Bus__TemplateSize size = BUS__TEMPLATE_SIZE__INIT;
        size.resources = outcome->resources;
        size.snapshot_hash = outcome->digest + strlen("sha256:");
        const Bus__Template template = { .name = own->name,
                                         .digest = outcome->digest,
                                         .built_at_ms = build->updated_at_ms,
                                         .size_bytes = outcome->size_bytes,
                                         .n_sizes = 1,
                                         .sizes = (Bus__TemplateSize *[]){ &size } };
        if (json_array_append_new(variants,
                                  variant_to_json(&template, own->tags[i]->name, outcome->driver, size.resources)) < 0)
            return -ENOMEM;
    }
    return variants ? 1 : -ENOMEM;
}

static int add_if_tagged(void *list, const Bus__OwnTemplate *own)
{
    return own->n_tags > 0 ? add_own_template(list, own) : 1;
}

int request_template(struct request *request, struct template_ref *out, struct error *err)
{
    return template_ref_init(out, request->core, request->tenant, request_param(request, "name"), err);
}

int handle_template_list(struct request *request, struct error *err)
{
    struct page page;
    struct template_ref start;
    bool wants_all = false;
    CLEANUP(json_decrefp) json_t *list = json_array();
    if (page_parse(request, "templates", &page, err) < 0 || request_query_flag(request, "all", &wants_all, err) < 0 ||
        fleet_visit(request->core, add_host_templates, list, err) < 0 ||
        template_ref_init(&start, request->core, request->tenant, "", err) < 0 ||
        template_list(&start, wants_all ? add_own_template : add_if_tagged, list, err) < 0)
        return error_kind_code(err->kind);

    CLEANUP(json_decrefp) json_t *data = json_array();
    struct page_position next = page.after;
    for (; next.number < json_array_size(list) && json_array_size(data) < page.limit; next.number++)
        if (json_array_append(data, json_array_get(list, next.number)) < 0)
            return error_no_memory(err);
    return page_reply(request, &page, TAKE(data), next.number < json_array_size(list) ? &next : NULL, err);
}

static int reply_own(struct request *request, const Bus__OwnTemplate *own, struct error *err)
{
    CLEANUP(json_decrefp) json_t *list = json_array();
    if (add_own_template(list, own) < 0)
        return error_no_memory(err);
    return request_reply(request, 200, json_incref(json_array_get(list, 0)), err);
}

int handle_template_get(struct request *request, struct error *err)
{
    CLEANUP(json_decrefp) json_t *list = json_array();
    int r = fleet_visit(request->core, add_host_templates, list, err);
    if (r < 0)
        return r;
    const char *name = template_plain_name(request_param(request, "name"));
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(field_text_or_empty(json_array_get(list, i), "name"), name) == 0)
            return request_reply(request, 200, json_incref(json_array_get(list, i)), err);

    struct template_ref template;
    CLEANUP(message_freep) Bus__OwnTemplate *own = NULL;
    if (template_ref_init(&template, request->core, request->tenant, name, err) < 0 ||
        template_read(&template, &own, err) < 0)
        return error_kind_code(err->kind);
    return own->n_tags > 0 ? reply_own(request, own, err) : template_refuse_tag(&template, "", err);
}

int handle_template_delete(struct request *request, struct error *err)
{
    struct template_ref template;
    if (request_template(request, &template, err) < 0 || template_check_name(&template, err) < 0 ||
        template_delete(&template, err) < 0)
        return error_kind_code(err->kind);
    return http_reply(request->http, 204, NULL, NULL, 0, err);
}

int handle_template_tag(struct request *request, struct error *err)
{
    struct template_ref template;
    const char *source = "";
    CLEANUP(message_freep) Bus__OwnTemplate *own = NULL;
    if (field_text(request->body, "source", TEMPLATE_TAG_SIZE - 1, &source, err) < 0 ||
        request_template(request, &template, err) < 0 ||
        template_tag(&template, source, 1, (const char *[]){ request_param(request, "tag") }, &own, err) < 0)
        return error_kind_code(err->kind);
    return reply_own(request, own, err);
}

int handle_template_untag(struct request *request, struct error *err)
{
    struct template_ref template;
    const char *tag = request_param(request, "tag");
    CLEANUP(message_freep) Bus__OwnTemplate *own = NULL;
    if (request_template(request, &template, err) < 0 || template_read(&template, &own, err) < 0)
        return error_kind_code(err->kind);
    int r = template_find_tag(own, tag) ? template_untag(&template, 1, &tag, err)
                                        : template_refuse_tag(&template, tag, err);
    return r < 0 ? r : http_reply(request->http, 204, NULL, NULL, 0, err);
}
