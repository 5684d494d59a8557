#include "lib/cleanup.h"
#include "services/api/e2b/templates/templates.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/spec/build_spec.h"

struct retagging {
    struct template_ref template;
    const char *source;
    const char *tags[TEMPLATE_TAGS_MAX];
    size_t count;
};

static int parse_retagging(const struct e2b_request *request, const char *field, struct retagging *out,
                           struct error *err)
{
    const char *name = "";
    if (field_require(request->body, field, err) < 0 || field_text(request->body, field, SIZE_MAX, &name, err) < 0 ||
        build_spec_tags(request->body, "tags", out->tags, &out->count, err) < 0)
        return -EINVAL;
    if (out->count == 0)
        return field_refuse(err, "tags", "must name at least one");
    return e2b_template_ref(request, name, &out->template, &out->source, err);
}

int e2b_tags_assign(struct e2b_request *request, struct error *err)
{
    struct retagging change = { 0 };
    CLEANUP(message_freep) Bus__OwnTemplate *record = NULL;
    int r = parse_retagging(request, "target", &change, err);
    if (r == 0)
        r = template_tag(&change.template, *change.source ? change.source : E2B_DEFAULT_TAG, change.count, change.tags,
                         &record, err);
    if (r < 0)
        return r;
    const Bus__Tag *tag = template_find_tag(record, change.tags[0]);
    return e2b_reply(
        request, 201,
        json_pack("{ss so}", "buildID", tag ? tag->build_id : "", "tags", e2b_texts_to_json(change.count, change.tags)),
        err);
}

int e2b_tags_remove(struct e2b_request *request, struct error *err)
{
    struct retagging change = { 0 };
    int r = parse_retagging(request, "name", &change, err);
    if (r == 0)
        r = template_untag(&change.template, change.count, change.tags, err);
    return r < 0 ? r : e2b_reply_status(request, 204, err);
}

int e2b_tags_list(struct e2b_request *request, struct error *err)
{
    struct template_ref template;
    CLEANUP(message_freep) Bus__OwnTemplate *record = NULL;
    if (e2b_template_ref(request, request->params[0], &template, NULL, err) < 0 ||
        template_read(&template, &record, err) < 0)
        return error_kind_code(err->kind);
    CLEANUP(json_decrefp) json_t *tags = json_array();
    for (size_t i = 0; i < record->n_tags; i++) {
        const Bus__Tag *tag = record->tags[i];
        if (json_array_append_new(tags, json_pack("{ss ss so}", "tag", tag->name, "buildID", tag->build_id, "createdAt",
                                                  value_time((int64_t)tag->created_at_ms))) < 0)
            return error_no_memory(err);
    }
    return e2b_reply(request, 200, TAKE(tags), err);
}
