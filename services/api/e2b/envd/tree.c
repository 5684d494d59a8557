/* The calls that look at the tree of files, or change it. */
#include "lib/cleanup.h"
#include "services/api/e2b/envd/connect.h"
#include "services/api/e2b/envd/entry.h"
#include "services/api/e2b/envd/envd.h"
#include "services/api/e2b/failure.h"
#include "services/api/json/field.h"

static int reply_entry(struct e2b_request *request, struct file_name name, struct error *err)
{
    CLEANUP(message_freep) Guest__File *file = NULL;
    int r = envd_entry_read(request, name, &file, err);
    return r < 0 ? r : e2b_reply(request, 200, json_pack("{so}", "entry", envd_entry_to_json(file)), err);
}

int envd_file_stat(struct e2b_request *request, struct error *err)
{
    struct file_name name;
    int r = envd_name_parse(request, "path", &name, err);
    return r < 0 ? r : reply_entry(request, name, err);
}

static int append_entry(void *entries, const Guest__File *file, struct error *err)
{
    return json_array_append_new(entries, envd_entry_to_json(file)) < 0 ? error_no_memory(err) : 0;
}

int envd_file_list(struct e2b_request *request, struct error *err)
{
    CLEANUP(json_decrefp) json_t *entries = json_array();
    struct file_name name;
    uint32_t depth = 1;
    int r = envd_name_parse(request, "path", &name, err);
    if (r >= 0)
        r = field_u32(request->body, "depth", 0, UINT32_MAX, &depth, err);
    if (r >= 0)
        r = file_list(&request->guest, name, depth, append_entry, entries, err);
    return r < 0 ? r : e2b_reply(request, 200, json_pack("{sO}", "entries", entries), err);
}

int envd_file_mkdir(struct e2b_request *request, struct error *err)
{
    struct file_name name;
    CLEANUP(message_freep) Guest__File *present = NULL;
    int r = envd_name_parse(request, "path", &name, err);
    if (r >= 0)
        r = envd_entry_read(request, name, &present, err);
    if (r == 0 && envd_entry_type(present) != GUEST__FILE__TYPE__DIRECTORY)
        return error_refuse(err, ERROR_INVALID, "%s exists, and is not a directory", name.path);
    if (r >= 0)
        return e2b_failure_set_code(err, error_refuse(err, ERROR_CONFLICT, "%s exists", name.path), "already_exists");
    if (r == -ENOENT)
        r = file_mkdir(&request->guest, name, true, request->claim.once, err);
    return r < 0 ? r : reply_entry(request, name, err);
}

/* An empty path is the home directory, which nobody means to move or remove. */
static int parse_named(struct e2b_request *request, const char *field, struct file_name *out, struct error *err)
{
    int r = envd_name_parse(request, field, out, err);
    if (r == 0 && json_string_length(field_get(request->body, field)) == 0)
        return field_refuse(err, field, "is empty");
    return r;
}

int envd_file_move(struct e2b_request *request, struct error *err)
{
    struct file_name source, destination;
    int r = parse_named(request, "source", &source, err);
    if (r >= 0)
        r = parse_named(request, "destination", &destination, err);
    if (r >= 0)
        r = file_rename(&request->guest, source, destination.path, true, request->claim.once, err);
    return r < 0 ? r : reply_entry(request, destination, err);
}

int envd_file_remove(struct e2b_request *request, struct error *err)
{
    struct file_name name;
    int r = parse_named(request, "path", &name, err);
    if (r >= 0)
        r = file_remove(&request->guest, name, true, request->claim.once, err);
    return r < 0 ? r : connect_reply_empty(request->http, err);
}
