/* A build in E2B's three calls: it is opened, started once its files are uploaded, and polled. */
#include "lib/cleanup.h"
#include "services/api/core/fleet.h"
#include "services/api/e2b/failure.h"
#include "services/api/e2b/templates/recipe_spec.h"
#include "services/api/e2b/templates/templates.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/spec/build_spec.h"
#include "services/api/spec/sandbox_spec.h"

#define LOG_PAGE 100
#define FREE_DISK_MAX_MIB 131072

const char *e2b_build_status_name(const Bus__Build *build)
{
    static const char *const names[] = { "waiting", "building", "ready", "error" };
    return names[(size_t)build->state % ARRAY_SIZE(names)];
}

static int parse_size(const struct e2b_request *request, Bus__Resources *size, struct error *err)
{
    const json_t *body = request->body;
    if (field_get(body, "maxCpuCount") || field_get(body, "maxMemoryMB"))
        return e2b_refuse_unsupported(err, "A template whose sandboxes grow (maxCpuCount, maxMemoryMB)");
    Bus__Resources largest;
    struct host_template base;
    uint32_t free_mib = 0;
    if (field_u32(body, "cpuCount", 1, SANDBOX_VCPU_MAX, &size->vcpu, err) < 0 ||
        field_u32(body, "memoryMB", SANDBOX_MEMORY_MIN_MIB, INT32_MAX, &size->memory_mib, err) < 0 ||
        field_u32(body, "minFreeDiskMb", 0, FREE_DISK_MAX_MIB, &free_mib, err) < 0 ||
        host_template_read(request->core, "base", &base, err) < 0 || fleet_largest(request->core, &largest, err) < 0)
        return error_kind_code(err->kind);
    size->disk_mib = free_mib ? base.defaults.disk_mib + free_mib : 0;
    return sandbox_spec_check_size(size, &largest, err);
}

int e2b_build_open(struct e2b_request *request, struct error *err)
{
    const char *name = "", *tags[TEMPLATE_TAGS_MAX];
    struct template_ref template;
    Bus__Resources size = BUS__RESOURCES__INIT;
    Bus__Build build = BUS__BUILD__INIT;
    if (field_text(request->body, "alias", SIZE_MAX, &name, err) < 0 ||
        field_text(request->body, "name", SIZE_MAX, &name, err) < 0 ||
        e2b_template_ref(request, name, &template, &tags[0], err) < 0 || parse_size(request, &size, err) < 0)
        return error_kind_code(err->kind);
    build.n_tags = *tags[0] != '\0';
    int r = build_spec_tags(request->body, "tags", tags, &build.n_tags, err);
    if (r < 0)
        return r;
    if (build.n_tags == 0)
        tags[build.n_tags++] = E2B_DEFAULT_TAG;
    build.id = request->claim.uuid;
    build.tags = tags;
    build.resources = &size;
    r = build_open(&template, &build, NULL, err);
    if (r < 0)
        return r;
    return e2b_reply(request, 202,
                     json_pack("{ss ss sb s[s] s[s] so}", "templateID", template.name, "buildID", build.id, "public",
                               false, "names", template.name, "aliases", template.name, "tags",
                               e2b_texts_to_json(build.n_tags, tags)),
                     err);
}

int e2b_build_start(struct e2b_request *request, struct error *err)
{
    struct template_ref template;
    struct build_login login = { 0 };
    CLEANUP(message_freep) Bus__Recipe *recipe = NULL;
    int r = e2b_recipe_spec_parse(request->body, &recipe, &login, err);
    if (r == 0)
        r = e2b_template_ref(request, request->params[0], &template, NULL, err);
    if (r == 0)
        r = build_start(&template, request->params[1], recipe, login, err);
    return r < 0 ? r : e2b_reply_status(request, 202, err);
}

static json_t *log_to_json(const Bus__BuildView *view)
{
    CLEANUP(json_decrefp) json_t *entries = json_array();
    for (size_t i = 0; i < view->n_log; i++) {
        const Bus__LogEntry *entry = view->log[i];
        const struct member members[] = {
            { "timestamp", value_time((int64_t)entry->time_ms) },
            { "level", value_text(entry->level == BUS__LOG_ENTRY__LEVEL__ERROR ? "error" : "info") },
            { "step", value_text(entry->label) },
            { "message", value_text(entry->text) },
        };
        if (json_array_append_new(entries, value_object(members, ARRAY_SIZE(members))) < 0)
            return NULL;
    }
    return TAKE(entries);
}

int e2b_build_status(struct e2b_request *request, struct error *err)
{
    struct template_ref template;
    struct build_query query = { .id = request->params[1], .log_limit = LOG_PAGE };
    CLEANUP(message_freep) Bus__BuildView *view = NULL;
    if (e2b_query_number(request, "logsOffset", INT32_MAX, &query.log_offset, err) < 0 ||
        e2b_template_ref(request, request->params[0], &template, NULL, err) < 0 ||
        build_read(&template, query, &view, err) < 0)
        return error_kind_code(err->kind);

    const Bus__Build *build = view->build;
    bool has_failed = build->state == BUS__BUILD__STATE__FAILED;
    const struct member members[] = {
        { "templateID", value_text(template.name) },
        { "buildID", value_text(build->id) },
        { "status", value_text(e2b_build_status_name(build)) },
        { "logs", json_array() },
        { "logEntries", log_to_json(view) },
        { has_failed ? "reason" : NULL, has_failed
                                            ? json_pack("{so so}", "message", value_text(build->outcome->failure),
                                                        "step", value_text(build->outcome->failed_label))
                                            : NULL },
    };
    return e2b_reply(request, 200, value_object(members, ARRAY_SIZE(members)), err);
}
