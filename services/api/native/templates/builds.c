/* The routes that start a build, and follow it. */
#include "lib/cleanup.h"
#include "services/api/core/fleet.h"
#include "services/api/http/sse.h"
#include "services/api/json/value.h"
#include "services/api/native/feed.h"
#include "services/api/native/network/network.h"
#include "services/api/native/page.h"
#include "services/api/native/record_json.h"
#include "services/api/native/templates/templates.h"
#include "services/api/spec/build_spec.h"
#include "services/api/spec/sandbox_spec.h"

static json_t *tags_to_json(const Bus__Build *build)
{
    CLEANUP(json_decrefp) json_t *tags = json_array();
    for (size_t i = 0; i < build->n_tags; i++)
        if (json_array_append_new(tags, value_text(build->tags[i])) < 0)
            return NULL;
    return TAKE(tags);
}

static json_t *build_to_json(const char *template, const Bus__Build *build)
{
    static const char *const states[] = { "waiting", "building", "ready", "failed" };
    static const Bus__Build__Outcome none = BUS__BUILD__OUTCOME__INIT;
    const Bus__Build__Outcome *outcome = build->outcome ? build->outcome : &none;
    const struct member members[] = {
        { "id", value_text(build->id) },
        { "template", value_text(template) },
        { "state", value_text(states[(size_t)build->state % ARRAY_SIZE(states)]) },
        { "tags", tags_to_json(build) },
        { "resources", resources_to_json(outcome->resources ? outcome->resources : build->resources) },
        { "digest", value_text_or_null(outcome->digest) },
        { "failure", value_text_or_null(outcome->failure) },
        { "failed_step", value_text_or_null(outcome->failed_label) },
        { "sandbox_id", value_text_or_null(build->sandbox_id) },
        { "created_at", value_time((int64_t)build->created_at_ms) },
        { "completed_at", value_time(build->outcome ? (int64_t)build->updated_at_ms : 0) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

static int reply_build(struct request *request, unsigned status, const struct template_ref *template, const char *id,
                       bool waits, struct error *err)
{
    CLEANUP(message_freep) Bus__BuildView *view = NULL;
    int r = waits
                ? build_await(template, id, http_client_fd(request->http), deadline_in(OPERATION_AWAIT_MS), &view, err)
                : build_read(template, (struct build_query){ id }, &view, err);
    return r < 0 ? r : request_reply(request, status, build_to_json(template->name, view->build), err);
}

static int parse_size(struct request *request, Bus__Resources **out, struct error *err)
{
    Bus__Resources largest;
    int r = sandbox_spec_resources(request->body, &request->arena, out, err);
    if (r == 0)
        r = fleet_largest(request->core, &largest, err);
    return r < 0 ? r : sandbox_spec_check_size(*out, &largest, err);
}

int handle_build_create(struct request *request, struct error *err)
{
    struct template_ref template;
    CLEANUP(build_spec_clear) struct build_spec spec = { 0 };
    Bus__Build build = BUS__BUILD__INIT;
    Bus__NetworkPolicy *network = NULL;
    bool waits = false;
    if (request_query_flag(request, "wait", &waits, err) < 0 || build_spec_parse(request->body, &spec, err) < 0 ||
        parse_size(request, &build.resources, err) < 0 || network_policy_of_create(request, &network, err) < 0 ||
        network_policy_bind(request, network, err) < 0 || request_template(request, &template, err) < 0)
        return error_kind_code(err->kind);
    if (network && !(spec.recipe->network = message_copy(&network->base)))
        return error_no_memory(err);

    build.id = request->claim.uuid;
    build.tags = spec.tags;
    build.n_tags = spec.tag_count;
    int r = build_open(&template, &build, NULL, err);
    if (r == 0)
        r = build_start(&template, build.id, spec.recipe, spec.login, err);
    if (r < 0 && (err->kind != ERROR_CONFLICT || !request->claim.is_replay))
        return r;
    return reply_build(request, 202, &template, build.id, waits, err);
}

int handle_build_get(struct request *request, struct error *err)
{
    struct template_ref template;
    bool waits = false;
    if (request_query_flag(request, "wait", &waits, err) < 0 || request_template(request, &template, err) < 0)
        return error_kind_code(err->kind);
    return reply_build(request, 200, &template, request_param(request, "build_id"), waits, err);
}

int handle_build_list(struct request *request, struct error *err)
{
    struct page page;
    struct template_ref template;
    CLEANUP(message_freep) Bus__OwnTemplate *record = NULL;
    if (page_parse(request, "builds", &page, err) < 0 || request_template(request, &template, err) < 0 ||
        template_read(&template, &record, err) < 0)
        return error_kind_code(err->kind);

    CLEANUP(json_decrefp) json_t *data = json_array();
    struct page_position next = page.after;
    for (; next.number < record->n_builds && json_array_size(data) < page.limit; next.number++)
        if (json_array_append_new(data,
                                  build_to_json(record->name, record->builds[record->n_builds - 1 - next.number])) < 0)
            return error_no_memory(err);
    return page_reply(request, &page, TAKE(data), next.number < record->n_builds ? &next : NULL, err);
}

static json_t *entry_to_json(const Bus__LogEntry *entry)
{
    const struct member members[] = {
        { "time", value_time((int64_t)entry->time_ms) },
        { "level", value_text(entry->level == BUS__LOG_ENTRY__LEVEL__ERROR ? "error" : "info") },
        { "step", value_text(entry->label) },
        { "text", value_text(entry->text) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

struct log_reader {
    struct template_ref template;
    struct build_query query;
    int client_fd;
};

static int stream_log(void *context, struct buffer *out)
{
    struct log_reader *reader = context;
    if (wakeup_client_has_left(reader->client_fd))
        return -ECONNRESET;
    struct error err = { 0 };
    CLEANUP(message_freep) Bus__BuildView *view = NULL;
    if (build_read(&reader->template, reader->query, &view, &err) < 0)
        return feed_emit_failure(&err, feed_emit_sse, out);

    for (size_t i = 0; i < view->n_log; i++)
        if (sse_append(out, (int64_t)++reader->query.log_offset, "build.log", entry_to_json(view->log[i])) < 0)
            return -ENOMEM;
    if (build_has_ended(view->build) && reader->query.log_offset >= view->build->log_count)
        return sse_append(out, SSE_NO_ID, "build.ended", build_to_json(reader->template.name, view->build));
    return view->n_log > 0 ? 1 : sse_keep_alive(out);
}

int handle_build_log(struct request *request, struct error *err)
{
    struct log_reader *reader = arena_alloc(&request->arena, 1, sizeof(*reader));
    if (!reader)
        return error_no_memory(err);
    struct page page;
    bool streams = sse_is_wanted(request->http);
    int64_t last_event_id = SSE_NO_ID;
    if (page_parse(request, "build-log", &page, err) < 0 || request_template(request, &reader->template, err) < 0 ||
        (streams && request_last_event_id(request, &last_event_id, err) < 0))
        return error_kind_code(err->kind);
    reader->client_fd = http_client_fd(request->http);
    reader->query = (struct build_query){
        .id = request_param(request, "build_id"),
        .log_offset = last_event_id == SSE_NO_ID ? page.after.number : (uint64_t)last_event_id,
        .log_limit = page.limit,
    };
    CLEANUP(message_freep) Bus__BuildView *view = NULL;
    int r = build_read(&reader->template, reader->query, &view, err);
    reader->query.wait_ms = SSE_SILENCE_MS;
    if (r < 0 || streams)
        return r < 0 ? r : sse_reply(request->http, 200, stream_log, reader, err);

    CLEANUP(json_decrefp) json_t *data = json_array();
    for (size_t i = 0; i < view->n_log; i++)
        if (json_array_append_new(data, entry_to_json(view->log[i])) < 0)
            return error_no_memory(err);
    const struct page_position next = { reader->query.log_offset + view->n_log };
    return page_reply(request, &page, TAKE(data), next.number < view->build->log_count ? &next : NULL, err);
}
