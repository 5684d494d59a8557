/* The routes that answer with snapshots. */
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/directory.h"
#include "services/api/core/snapshot.h"
#include "services/api/json/field.h"
#include "services/api/native/handlers.h"
#include "services/api/native/page.h"
#include "services/api/native/record_json.h"
#include "services/api/native/replay.h"

#include <string.h>

static int parse_label(const json_t *body, const char **out, struct error *err)
{
    struct snapshot_id id;
    int r = field_text(body, "label", SNAPSHOT_LABEL_MAX_BYTES, out, err);
    if (r == 0 && snapshot_id_parse(*out, &id) == 0)
        return field_refuse(err, "label", "has the form of a snapshot's ID, so it could not be told from one");
    return r;
}

int handle_snapshot_create(struct request *request, struct error *err)
{
    static const char *const types[] = {
        [BUS__SNAPSHOT__TYPE__FULL] = "full", [BUS__SNAPSHOT__TYPE__DISK] = "disk", NULL
    };
    struct sandbox_id sandbox;
    const char *label = "";
    unsigned type = BUS__SNAPSHOT__TYPE__FULL;
    if (request_sandbox_id(request, &sandbox, err) < 0 || parse_label(request->body, &label, err) < 0 ||
        field_choice(request->body, "snapshot_type", types, &type, err) < 0)
        return -EINVAL;

    const struct operation_caller caller = request_caller(request);
    CLEANUP(message_freep) Bus__Snapshot *snapshot = NULL;
    int r = snapshot_take(&caller, sandbox, (Bus__Snapshot__Type)type, label, &snapshot, err);
    if (r < 0)
        return replay_allow_retry(request, r, err);
    return request_reply(request, 201, snapshot_to_json(snapshot), err);
}

static int parse_snapshot_id(struct request *request, struct snapshot_id *out, struct error *err)
{
    if (snapshot_id_parse(request_param(request, "snapshot_id"), out) < 0)
        return field_refuse(err, "snapshot_id", "is malformed: it is snap_ and a UUID");
    return 0;
}

/* Empty for a route under /v1/snapshots. */
static int parse_scope(struct request *request, struct sandbox_id *out, struct error *err)
{
    *out = (struct sandbox_id){ 0 };
    return request_param(request, "sandbox_id")[0] ? request_sandbox_id(request, out, err) : 0;
}

int handle_snapshot_get(struct request *request, struct error *err)
{
    struct sandbox_id sandbox;
    struct snapshot_id id;
    if (parse_scope(request, &sandbox, err) < 0 || parse_snapshot_id(request, &id, err) < 0)
        return -EINVAL;
    CLEANUP(message_freep) Bus__Snapshot *snapshot = NULL;
    int r = snapshot_read(request->core, request->tenant, id, &snapshot, err);
    if (r < 0)
        return r;
    if (sandbox.text[0] && strcmp(sandbox.text, snapshot->sandbox_id) != 0)
        return error_refuse(err, ERROR_NOT_FOUND, "%s is not a snapshot of %s", id.text, sandbox.text);
    return request_reply(request, 200, snapshot_to_json(snapshot), err);
}

int handle_snapshot_delete(struct request *request, struct error *err)
{
    struct snapshot_id id;
    int r = parse_snapshot_id(request, &id, err);
    if (r == 0)
        r = snapshot_delete(request->core, request->tenant, id, err);
    /* A duplicate finds it gone. */
    if (r < 0 && !(r == -ENOENT && request->claim.is_replay))
        return r;
    return http_reply(request->http, 204, NULL, "", 0, err);
}

struct snapshot_page {
    uint32_t limit;
    json_t *data;
    struct page_position last;
    bool has_more;
};

static int add_snapshot(void *context, const void *record)
{
    struct snapshot_page *page = context;
    const Bus__Snapshot *snapshot = record;
    page->has_more = json_array_size(page->data) == page->limit;
    if (page->has_more)
        return 0;
    page->last.number = snapshot->created_at_ms;
    (void)text_copy(page->last.id, sizeof(page->last.id), snapshot->id);
    return json_array_append_new(page->data, snapshot_to_json(snapshot)) < 0 ? -ENOMEM : 1;
}

int handle_snapshot_list(struct request *request, struct error *err)
{
    struct sandbox_id sandbox;
    struct page page;
    if (parse_scope(request, &sandbox, err) < 0 || page_parse(request, "snapshots", &page, err) < 0)
        return -EINVAL;
    const struct snapshot_query query = {
        .tenant = request->tenant,
        .before_created_at_ms = page.after.number,
        .before_id = page.after.id,
        .sandbox_id = sandbox.text[0] ? sandbox.text : NULL,
        .label = http_query(request->http, "label"),
    };

    CLEANUP(json_decrefp) json_t *data = json_array();
    struct snapshot_page found = { .limit = page.limit, .data = data };
    int r = snapshot_list(request->core, &query, add_snapshot, &found, err);
    /* A deleted sandbox is known for as long as it has snapshots. */
    if (r == 0 && sandbox.text[0] && json_array_size(data) == 0 && !page.after.id[0])
        r = directory_read(&(struct sandbox_ref){ request->core, request->tenant, sandbox }, NULL, err);
    if (r < 0)
        return r;
    return page_reply(request, &page, TAKE(data), found.has_more ? &found.last : NULL, err);
}
