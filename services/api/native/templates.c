/* The templates that the hosts report. Each distinct image and driver is a variant. */
#include "services/api/core/fleet.h"
#include "services/api/json/value.h"
#include "services/api/native/handlers.h"
#include "services/api/native/page.h"
#include "services/api/native/record_json.h"
#include "services/api/spec/sandbox_spec.h"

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

static json_t *variant_to_json(const Bus__Host *host, const Bus__Template *template)
{
    /* All the hosts of an installation have one architecture. */
    struct utsname system = { 0 };
    (void)uname(&system);
    const struct member members[] = {
        { "reference", json_sprintf("%s:latest", template->name) },
        { "content_hash", value_text(template->digest) },
        { "runtime", value_text(host->driver) },
        { "arch", value_text(system.machine) },
        { "built_at", value_time((int64_t) template->built_at_ms) },
        { "artifact_size_bytes", value_u64(template->size_bytes) },
        { "has_base_snapshot", json_boolean(template->n_sizes > 0) },
        { "base_snapshot_size_bytes", json_null() },
        { "snapshots", sizes_to_json(template) },
        { "resources", resources_to_json(host->defaults) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

static const char *text_of(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

/* The list is in the order of names. Returns the template's entry, made if it is new, or NULL without memory. */
static json_t *entry_for(json_t *list, const Bus__Template *template)
{
    size_t at = 0;
    while (at < json_array_size(list) && strcmp(text_of(json_array_get(list, at), "name"), template->name) < 0)
        at++;
    if (strcmp(text_of(json_array_get(list, at), "name"), template->name) != 0) {
        const struct member members[] = {
            { "name", value_text(template->name) },
            { "description", json_null() },
            { "variants", json_array() },
            { "created_at", value_time((int64_t) template->built_at_ms) },
            { "updated_at", value_time((int64_t) template->built_at_ms) },
        };
        if (json_array_insert_new(list, at, value_object(members, ARRAY_SIZE(members))) < 0)
            return NULL;
    }
    return json_array_get(list, at);
}

static bool has_variant(const json_t *variants, const Bus__Host *host, const Bus__Template *template)
{
    for (size_t i = 0; i < json_array_size(variants); i++) {
        const json_t *variant = json_array_get(variants, i);
        if (strcmp(text_of(variant, "content_hash"), template->digest) == 0 &&
            strcmp(text_of(variant, "runtime"), host->driver) == 0)
            return true;
    }
    return false;
}

static int add_templates(void *list, const void *record)
{
    const Bus__Host *host = record;
    for (size_t i = 0; i < host->n_templates; i++) {
        const Bus__Template *template = host->templates[i];
        json_t *variants = json_object_get(entry_for(list, template), "variants");
        if (!has_variant(variants, host, template) &&
            json_array_append_new(variants, variant_to_json(host, template)) < 0)
            return -ENOMEM;
    }
    return 1;
}

int handle_template_list(struct request *request, struct error *err)
{
    struct page page;
    int r = page_parse(request, "templates", &page, err);
    if (r < 0)
        return r;
    CLEANUP(json_decrefp) json_t *list = json_array();
    r = fleet_visit(request->core, add_templates, list, err);
    if (r < 0)
        return r;

    CLEANUP(json_decrefp) json_t *data = json_array();
    struct page_position next = page.after;
    for (; next.number < json_array_size(list) && json_array_size(data) < page.limit; next.number++)
        if (json_array_append(data, json_array_get(list, next.number)) < 0)
            return error_no_memory(err);
    return page_reply(request, &page, TAKE(data), next.number < json_array_size(list) ? &next : NULL, err);
}

int handle_template_get(struct request *request, struct error *err)
{
    CLEANUP(json_decrefp) json_t *list = json_array();
    int r = fleet_visit(request->core, add_templates, list, err);
    if (r < 0)
        return r;
    const char *name = template_real_name(request_param(request, "name"));
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(text_of(json_array_get(list, i), "name"), name) == 0)
            return request_reply(request, 200, json_incref(json_array_get(list, i)), err);
    return error_refuse(err, ERROR_NOT_FOUND, "there is no template '%.255s'", name);
}
