#include "services/api/e2b/control/snapshots.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/template/builtin.h"
#include "services/api/e2b/control/control.h"
#include "services/api/e2b/control/page.h"
#include "services/api/e2b/templates/templates.h"
#include "services/api/json/field.h"
#include "services/api/spec/sandbox_spec.h"

#include <string.h>

#define DEFAULT_TAG ":default"

int e2b_name_parse(const char *text, const char *field, struct e2b_name *out, struct error *err)
{
    const char *tag = strrchr(text, ':');
    size_t size = tag && strcmp(tag, DEFAULT_TAG) == 0 ? (size_t)(tag - text) : strlen(text);
    if (size == 0 || size > SNAPSHOT_LABEL_MAX_BYTES)
        return field_refuse(err, field, "must have 1 to %d bytes", SNAPSHOT_LABEL_MAX_BYTES);
    return text_format(out->text, sizeof(out->text), "%.*s", (int)size, text);
}

static bool is_base(const struct e2b_name *name)
{
    return strcmp(template_real_name(name->text), "base") == 0;
}

/* Returns 1 if a template has the name, 0 if none has, or a negative errno. */
static int is_template(const struct e2b_request *request, const struct e2b_name *name, struct error *err)
{
    struct template_ref template;
    struct host_template hosted;
    const char *tag = "";
    if (e2b_template_ref(request, name->text, &template, &tag, &(struct error){ 0 }) < 0)
        return 0;
    const char *plain = template_plain_name(template.name);
    int r = host_template_read(request->core, plain, &hosted, err);
    if (r < 0 || hosted.exists || builtin_exists(plain))
        return r < 0 ? r : 1;
    r = template_read(&template, NULL, err);
    return r == 0 ? 1 : err->kind == ERROR_NOT_FOUND ? 0 : r;
}

static int copy_first(void *out, const void *snapshot)
{
    return (*(void **)out = message_copy(snapshot)) ? 0 : -ENOMEM;
}

int e2b_snapshot_find(const struct e2b_request *request, const struct e2b_name *name, Bus__Snapshot **out,
                      struct error *err)
{
    struct snapshot_id id;
    if (e2b_id_parse(name->text, "snap_", id.text) == 0)
        return snapshot_read(request->core, request->tenant, id, out, err);

    const struct snapshot_query query = { .tenant = request->tenant, .before_id = "", .label = name->text };
    CLEANUP(message_freep) Bus__Snapshot *found = NULL;
    int r = is_base(name) ? 0 : snapshot_list(request->core, &query, copy_first, &found, err);
    /* Any label can be given natively, and none may take a template's place. */
    if (r >= 0 && found)
        r = is_template(request, name, err);
    if (r < 0)
        return r;
    if (!found || r > 0)
        return error_refuse(err, ERROR_NOT_FOUND, "there is no snapshot '%s'", name->text);
    *out = TAKE(found);
    return 0;
}

static json_t *snapshot_to_json(const Bus__Snapshot *snapshot)
{
    const char *label = snapshot->label;
    json_t *name = *label ? json_sprintf("%s%s", label, strchr(label, ':') ? "" : DEFAULT_TAG) : NULL;
    return json_pack("{ss+ s[o*]}", "snapshotID", e2b_id_of(snapshot->id).text, DEFAULT_TAG, "names", name);
}

int e2b_snapshot_take(struct e2b_request *request, struct error *err)
{
    const char *given = "";
    struct e2b_name name = { 0 };
    bool keeps_memory = true;
    if (field_text(request->body, "name", SIZE_MAX, &given, err) < 0 ||
        (*given && e2b_name_parse(given, "name", &name, err) < 0) ||
        field_flag(request->body, "memory", &keeps_memory, err) < 0)
        return -EINVAL;
    int r = !*given ? 0 : is_base(&name) ? 1 : is_template(request, &name, err);
    if (r != 0)
        return r < 0 ? r : field_refuse(err, "name", "is that of a template");

    const struct operation_caller caller = e2b_request_caller(request);
    struct sandbox_ref sandbox;
    CLEANUP(message_freep) Bus__Snapshot *snapshot = NULL;
    r = e2b_request_sandbox(request, &sandbox, err);
    if (r >= 0)
        r = snapshot_take(&caller, sandbox.id, keeps_memory ? BUS__SNAPSHOT__TYPE__FULL : BUS__SNAPSHOT__TYPE__DISK,
                          name.text, &snapshot, err);
    return r < 0 ? r : e2b_reply(request, 201, snapshot_to_json(snapshot), err);
}

/* The rolling ones come and go by themselves, which no client of E2B expects. */
static int add_snapshot(void *page, const void *record)
{
    const Bus__Snapshot *snapshot = record;
    return snapshot->tier[0] ? 1
                             : e2b_page_add(page, snapshot_to_json(snapshot), snapshot->created_at_ms, snapshot->id);
}

int e2b_snapshot_list(struct e2b_request *request, struct error *err)
{
    const char *source = http_query(request->http, "sandboxID"), *given = http_query(request->http, "name");
    struct sandbox_id sandbox = { 0 };
    struct e2b_name name;
    CLEANUP(e2b_page_clear) struct e2b_page page = { 0 };
    if (source && e2b_sandbox_id_parse(source, &sandbox) < 0)
        return field_refuse(err, "sandboxID", "is not a sandbox's ID");
    if ((given && e2b_name_parse(given, "name", &name, err) < 0) || e2b_page_open(request, "snapshots", &page, err) < 0)
        return error_kind_code(err->kind);

    const struct snapshot_query query = {
        .tenant = request->tenant,
        .before_created_at_ms = page.after.number,
        .before_id = page.after.id,
        .sandbox_id = source ? sandbox.text : NULL,
        .label = given ? name.text : NULL,
    };
    int r = snapshot_list(request->core, &query, add_snapshot, &page, err);
    return r < 0 ? r : e2b_page_reply(request, &page, err);
}

int e2b_snapshot_delete(struct e2b_request *request, struct error *err)
{
    struct e2b_name name;
    struct snapshot_id id;
    CLEANUP(message_freep) Bus__Snapshot *snapshot = NULL;
    int r = e2b_name_parse(request->params[0], "templateID", &name, err);
    if (r >= 0)
        r = e2b_snapshot_find(request, &name, &snapshot, err);
    if (r < 0)
        return r;
    if (snapshot_id_parse(snapshot->id, &id) < 0)
        return error_set(err, -EBADMSG, "a snapshot's record has no ID");
    r = snapshot_delete(request->core, request->tenant, id, err);
    return r < 0 ? r : e2b_reply_status(request, 204, err);
}
