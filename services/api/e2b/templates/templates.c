/* The routes that list, describe and delete templates. */
#include "services/api/e2b/templates/templates.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/template/builtin.h"
#include "services/api/e2b/control/control.h"
#include "services/api/e2b/control/page.h"
#include "services/api/e2b/failure.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"

#include <string.h>

int e2b_template_ref(const struct e2b_request *request, const char *text, struct template_ref *out, const char **tag,
                     struct error *err)
{
    char name[TEMPLATE_NAME_SIZE + 1];
    size_t size = tag ? strcspn(text, ":") : strlen(text);
    (void)text_format(name, sizeof(name), "%.*s", (int)size, text);
    if (tag)
        *tag = text + size + (text[size] == ':');
    return template_ref_init(out, request->core, request->tenant, name, err);
}

json_t *e2b_texts_to_json(size_t count, const char *const *texts)
{
    CLEANUP(json_decrefp) json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        if (json_array_append_new(array, value_text(texts[i])) < 0)
            return NULL;
    return TAKE(array);
}

static int read_template(const struct e2b_request *request, Bus__OwnTemplate **out, struct error *err)
{
    struct template_ref template;
    int r = e2b_template_ref(request, request->params[0], &template, NULL, err);
    return r < 0 ? r : template_read(&template, out, err);
}

static const Bus__Resources *size_of(const Bus__Build *build)
{
    static const Bus__Resources unknown = BUS__RESOURCES__INIT;
    if (build->outcome && build->outcome->resources)
        return build->outcome->resources;
    return build->resources ? build->resources : &unknown;
}

static size_t tags_of(const Bus__OwnTemplate *record, const Bus__Build *build, const char *out[TEMPLATE_TAGS_MAX])
{
    size_t count = 0;
    for (size_t i = 0; i < record->n_tags && count < TEMPLATE_TAGS_MAX; i++)
        if (strcmp(record->tags[i]->build_id, build->id) == 0)
            out[count++] = record->tags[i]->name;
    return count;
}

static json_t *build_to_json(const Bus__OwnTemplate *record, const Bus__Build *build)
{
    const char *tags[TEMPLATE_TAGS_MAX];
    const Bus__Resources *size = size_of(build);
    const struct member members[] = {
        { "buildID", value_text(build->id) },
        { "status", value_text(e2b_build_status_name(build)) },
        { "tags", e2b_texts_to_json(tags_of(record, build, tags), tags) },
        { "createdAt", value_time((int64_t)build->created_at_ms) },
        { "updatedAt", value_time((int64_t)build->updated_at_ms) },
        { build->outcome ? "finishedAt" : NULL, value_time((int64_t)build->updated_at_ms) },
        { "cpuCount", value_u64(size->vcpu) },
        { "memoryMB", value_u64(size->memory_mib) },
        { "diskSizeMB", value_u64(size->disk_mib) },
        { "envdVersion", value_text(E2B_ENVD_VERSION) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

/* It has a build. Berth does not count a template's uses. */
static json_t *template_to_json(const Bus__OwnTemplate *record)
{
    const Bus__Build *last = record->builds[record->n_builds - 1], *usual = template_pick(record, E2B_DEFAULT_TAG);
    const Bus__Build *shown = usual ? usual : last;
    const Bus__Resources *size = size_of(shown);
    const struct member members[] = {
        { "templateID", value_text(record->name) },
        { "names", e2b_texts_to_json(1, &record->name) },
        { "aliases", e2b_texts_to_json(1, &record->name) },
        { "public", json_false() },
        { "isDefault", json_false() },
        { "buildID", value_text(shown->id) },
        { "buildStatus", value_text(e2b_build_status_name(last)) },
        { "buildCount", value_u64(record->build_count) },
        { usual ? "defaultBuild" : NULL, usual ? build_to_json(record, usual) : NULL },
        { "cpuCount", value_u64(size->vcpu) },
        { "memoryMB", value_u64(size->memory_mib) },
        { "diskSizeMB", value_u64(size->disk_mib) },
        { "envdVersion", value_text(E2B_ENVD_VERSION) },
        { "createdAt", value_time((int64_t)record->created_at_ms) },
        { "updatedAt", value_time((int64_t)record->updated_at_ms) },
        { "createdBy", json_null() },
        { "lastSpawnedAt", json_null() },
        { "spawnCount", value_u64(0) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

struct listing {
    struct e2b_page *page;
    uint64_t position;
};

static int add_template(void *context, const Bus__OwnTemplate *record)
{
    struct listing *listing = context;
    if (record->n_builds == 0 || ++listing->position <= listing->page->after.number)
        return 1;
    return e2b_page_add(listing->page, template_to_json(record), listing->position, "");
}

static int list_templates(struct e2b_request *request, bool is_paged, struct error *err)
{
    CLEANUP(e2b_page_clear) struct e2b_page page = { 0 };
    struct template_ref start;
    if (e2b_page_open(request, "templates", &page, err) < 0 || e2b_template_ref(request, "", &start, NULL, err) < 0)
        return error_kind_code(err->kind);
    if (!is_paged)
        page.limit = UINT64_MAX;
    int r = template_list(&start, add_template, &(struct listing){ &page }, err);
    return r < 0 ? r : e2b_page_reply(request, &page, err);
}

int e2b_template_list(struct e2b_request *request, struct error *err)
{
    return list_templates(request, true, err);
}

int e2b_template_list_all(struct e2b_request *request, struct error *err)
{
    return list_templates(request, false, err);
}

int e2b_template_get(struct e2b_request *request, struct error *err)
{
    CLEANUP(message_freep) Bus__OwnTemplate *record = NULL;
    int r = read_template(request, &record, err);
    if (r == 0 && record->n_builds == 0)
        r = error_refuse(err, ERROR_NOT_FOUND, "the template '%s' has no build", record->name);
    return r < 0 ? r : e2b_reply(request, 200, template_to_json(record), err);
}

/* `filter` has words between commas. NULL takes all. */
static bool filter_takes(const char *filter, size_t count, const char *const *words)
{
    for (const char *next = filter; next; next = strchr(next, ',') ? strchr(next, ',') + 1 : NULL)
        for (size_t i = 0; i < count; i++)
            if (strcspn(next, ",") == strlen(words[i]) && text_after(next, words[i]))
                return true;
    return !filter;
}

int e2b_build_list(struct e2b_request *request, struct error *err)
{
    CLEANUP(e2b_page_clear) struct e2b_page page = { 0 };
    CLEANUP(message_freep) Bus__OwnTemplate *record = NULL;
    if (e2b_page_open(request, "builds", &page, err) < 0 || read_template(request, &record, err) < 0)
        return error_kind_code(err->kind);

    bool is_past_token = !*page.after.id;
    for (size_t i = record->n_builds; i-- > 0 && !page.has_more;) {
        const Bus__Build *build = record->builds[i];
        const char *tags[TEMPLATE_TAGS_MAX], *status = e2b_build_status_name(build);
        is_past_token |= build->created_at_ms < page.after.number;
        if (is_past_token && filter_takes(http_query(request->http, "statuses"), 1, &status) &&
            filter_takes(http_query(request->http, "tags"), tags_of(record, build, tags), tags) &&
            e2b_page_add(&page, build_to_json(record, build), build->created_at_ms, build->id) < 0)
            return error_no_memory(err);
        is_past_token |= strcmp(build->id, page.after.id) == 0;
    }
    return e2b_page_reply(request, &page, err);
}

/* Whether a sandbox can be made from it. */
int e2b_template_alias(struct e2b_request *request, struct error *err)
{
    struct template_ref template;
    struct host_template hosted;
    const char *tag = "";
    if (e2b_template_ref(request, request->params[0], &template, &tag, err) < 0 ||
        host_template_read(request->core, template_plain_name(template.name), &hosted, err) < 0)
        return error_kind_code(err->kind);
    bool is_shared =
        template_tag_is_usual(tag) && (hosted.exists || builtin_exists(template_plain_name(template.name)));

    CLEANUP(message_freep) Bus__OwnTemplate *record = NULL;
    int r = is_shared ? 0 : template_read(&template, &record, err);
    if (record && (*tag ? !template_pick(record, tag) : record->n_tags == 0))
        r = template_refuse_tag(&template, tag, err);
    return r < 0 ? r
                 : e2b_reply(request, 200, json_pack("{ss sb}", "templateID", template.name, "public", is_shared), err);
}

int e2b_template_publish(struct e2b_request *request, struct error *err)
{
    bool is_public = false;
    CLEANUP(message_freep) Bus__OwnTemplate *record = NULL;
    if (field_flag(request->body, "public", &is_public, err) < 0 || read_template(request, &record, err) < 0)
        return error_kind_code(err->kind);
    if (is_public)
        return e2b_refuse_unsupported(err, "Sharing a template with other tenants");
    return e2b_reply(request, 200, json_pack("{s[s]}", "names", record->name), err);
}

/* To E2B a snapshot is a template too. */
int e2b_template_delete(struct e2b_request *request, struct error *err)
{
    int r = e2b_snapshot_delete(request, err);
    if (r == 0 || err->kind != ERROR_NOT_FOUND)
        return r;
    struct template_ref template;
    r = e2b_template_ref(request, request->params[0], &template, NULL, err);
    if (r == 0)
        r = template_delete(&template, err);
    return r < 0 ? r : e2b_reply_status(request, 204, err);
}
