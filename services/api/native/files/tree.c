/* The routes that look at the tree of files, or change it. */
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/native/files/files.h"
#include "services/api/native/files/path.h"

static const char *type_word(Guest__File__Type type)
{
    switch (type) {
    case GUEST__FILE__TYPE__FILE:
        return "file";
    case GUEST__FILE__TYPE__DIRECTORY:
        return "directory";
    case GUEST__FILE__TYPE__SYMLINK:
        return "symlink";
    default:
        return "other";
    }
}

/* The last component; the root's name is "/". */
static json_t *name_of(ProtobufCBinaryData path)
{
    size_t end = path.len;
    while (end > 1 && path.data[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path.data[start - 1] != '/')
        start--;
    return start < end ? value_bytes(&path.data[start], end - start) : value_bytes(path.data, end);
}

static int append_entry(void *context, const Guest__File *file, struct error *err)
{
    json_t *target = file->type == GUEST__FILE__TYPE__SYMLINK
                         ? value_bytes(file->symlink_target.data, file->symlink_target.len)
                         : json_null();
    /* To value_time() 0 means absent, but files from reproducible archives really have that time. */
    json_t *modified_at = file->modified_at_ms ? value_time(file->modified_at_ms) : json_string("1970-01-01T00:00:00Z");
    const struct member members[] = {
        { "path", value_bytes(file->path.data, file->path.len) },
        { "name", name_of(file->path) },
        { "file_type", value_text(type_word(file->type)) },
        { "size_bytes", value_u64(file->size_bytes) },
        { "mode", value_u64(file->mode) },
        { "modified_at", modified_at },
        { "owner_uid", value_u64(file->uid) },
        { "owner_gid", value_u64(file->gid) },
        { "symlink_target", target },
        { "link_count", value_u64(file->link_count) },
    };
    return json_array_append_new(context, value_object(members, ARRAY_SIZE(members))) < 0 ? error_no_memory(err) : 0;
}

/* What every verb starts with. */
static int find_path(struct request *request, const char *field, struct guest_ref *guest, struct file_name *name,
                     struct error *err)
{
    int r = path_from_body(request, field, name, err);
    if (r < 0)
        return r;
    return request_guest(request, guest, err);
}

int handle_file_stat(struct request *request, struct error *err)
{
    json_auto_t *entries = json_array();
    struct guest_ref guest;
    struct file_name name;
    int r = find_path(request, "path", &guest, &name, err);
    if (r >= 0)
        r = file_stat(&guest, name, append_entry, entries, err);
    if (r < 0)
        return r;
    return request_reply(request, 200, json_pack("{sO}", "entry", json_array_get(entries, 0)), err);
}

int handle_file_list(struct request *request, struct error *err)
{
    json_auto_t *entries = json_array();
    struct guest_ref guest;
    struct file_name name;
    uint32_t depth = 1;
    int r = field_u32(request->body, "depth", 1, UINT32_MAX, &depth, err);
    if (r >= 0)
        r = find_path(request, "path", &guest, &name, err);
    if (r >= 0)
        r = file_list(&guest, name, depth, append_entry, entries, err);
    if (r < 0)
        return r;
    return request_reply(request, 200, json_pack("{sO}", "entries", entries), err);
}

/* mkdir and remove have one shape: a path and a flag. */
static int change_path(struct request *request, const char *flag_name, bool flag,
                       int (*change)(struct guest_ref *, struct file_name, bool, uint64_t, struct error *),
                       struct error *err)
{
    struct guest_ref guest;
    struct file_name name;
    int r = field_flag(request->body, flag_name, &flag, err);
    if (r >= 0)
        r = find_path(request, "path", &guest, &name, err);
    if (r >= 0)
        r = change(&guest, name, flag, request->claim.once, err);
    if (r < 0)
        return r;
    return request_reply_ok(request, err);
}

int handle_file_mkdir(struct request *request, struct error *err)
{
    return change_path(request, "parents", true, file_mkdir, err);
}

int handle_file_remove(struct request *request, struct error *err)
{
    return change_path(request, "recursive", false, file_remove, err);
}

int handle_file_rename(struct request *request, struct error *err)
{
    struct guest_ref guest;
    struct file_name name;
    const char *new_path = NULL;
    int r = path_field(request->body, "new_path", &new_path, err);
    if (r >= 0)
        r = find_path(request, "old_path", &guest, &name, err);
    if (r >= 0)
        r = file_rename(&guest, name, new_path, false, request->claim.once, err);
    if (r < 0)
        return r;
    return request_reply_ok(request, err);
}
