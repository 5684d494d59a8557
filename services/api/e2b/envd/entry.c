#include "services/api/e2b/envd/entry.h"

#include "services/api/json/field.h"
#include "services/api/json/value.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

/* Protobuf's times start here, and its parsers refuse a whole list for one that is earlier. */
#define YEAR_1_MS (-62135596800000LL)

/* More than the daemon says of any file. */
#define ENTRY_MAX_BYTES ((size_t)32 * 1024)
#define ENTRY_LABELS_MAX 256

int envd_name_of(const struct e2b_request *request, const char *name, const char *path, struct file_name *out,
                 struct error *err)
{
    if (path && strlen(path) >= PATH_MAX)
        return field_refuse(err, name, "is longer than %d bytes", PATH_MAX - 1);
    *out = (struct file_name){ .path = path && *path ? path : "~", .user = request->user, .wants_details = true };
    return 0;
}

int envd_name_parse(const struct e2b_request *request, const char *name, struct file_name *out, struct error *err)
{
    const char *path = NULL;
    int r = field_text(request->body, name, SIZE_MAX, &path, err);
    return r < 0 ? r : envd_name_of(request, name, path, out, err);
}

json_t *envd_variables_to_json(Guest__Variable *const *variables, size_t count)
{
    CLEANUP(json_decrefp) json_t *object = json_object();
    for (size_t i = 0; i < count; i++) {
        CLEANUP(json_decrefp) json_t *name = value_text(variables[i]->name);
        if (json_object_set_new(object, json_string_value(name), value_text(variables[i]->value)) < 0)
            return NULL;
    }
    return TAKE(object);
}

static bool leads_somewhere(const Guest__File *file)
{
    return file->type == GUEST__FILE__TYPE__SYMLINK && file->details && file->details->target_path.len > 0;
}

Guest__File__Type envd_entry_type(const Guest__File *file)
{
    return leads_somewhere(file) ? file->details->target_type : file->type;
}

static const char *type_word(Guest__File__Type type)
{
    switch (type) {
    case GUEST__FILE__TYPE__FILE:
        return "FILE_TYPE_FILE";
    case GUEST__FILE__TYPE__DIRECTORY:
        return "FILE_TYPE_DIRECTORY";
    case GUEST__FILE__TYPE__SYMLINK:
        return "FILE_TYPE_SYMLINK";
    default:
        return "FILE_TYPE_UNSPECIFIED";
    }
}

static json_t *permissions_of(const Guest__File *file)
{
    char text[] = "-rwxrwxrwx";
    if (file->type == GUEST__FILE__TYPE__DIRECTORY)
        text[0] = 'd';
    if (file->type == GUEST__FILE__TYPE__SYMLINK)
        text[0] = 'L';
    for (unsigned bit = 0; bit < 9; bit++)
        if (!(file->mode & 0400U >> bit))
            text[1 + bit] = '-';
    return json_string(text);
}

static json_t *text_of(ProtobufCBinaryData bytes)
{
    return value_bytes(bytes.data, MIN(bytes.len, PATH_MAX));
}

static json_t *owner_of(ProtobufCBinaryData name, uint32_t id)
{
    return name.len > 0 ? text_of(name) : json_sprintf("%" PRIu32, id);
}

static json_t *base_name_of(ProtobufCBinaryData path)
{
    size_t start = path.len;
    while (start > 0 && path.data[start - 1] != '/')
        start--;
    return start < path.len ? text_of((ProtobufCBinaryData){ path.len - start, &path.data[start] }) : text_of(path);
}

static json_t *time_of(int64_t unix_ms)
{
    json_t *time = unix_ms < YEAR_1_MS ? json_null() : value_time(unix_ms);
    return json_is_null(time) ? json_string("1970-01-01T00:00:00Z") : time;
}

json_t *envd_entry_to_json(const Guest__File *file)
{
    static const Guest__FileDetails none = GUEST__FILE_DETAILS__INIT;
    const Guest__FileDetails *details = file->details ? file->details : &none;
    bool is_link = file->type == GUEST__FILE__TYPE__SYMLINK;
    const struct member members[] = {
        { "name", base_name_of(file->path) },
        { "path", text_of(file->path) },
        { "type", json_string(type_word(envd_entry_type(file))) },
        { "size", json_sprintf("%" PRIu64, file->size_bytes & INT64_MAX) },
        { "mode", value_u64((leads_somewhere(file) ? details->target_mode : file->mode) & 0777) },
        { "permissions", permissions_of(file) },
        { "owner", owner_of(details->owner, file->uid) },
        { "group", owner_of(details->group, file->gid) },
        { "modifiedTime", time_of(file->modified_at_ms) },
        { "isSymlink", json_boolean(is_link) },
        { is_link ? "symlinkTarget" : NULL,
          text_of(leads_somewhere(file) ? details->target_path : file->symlink_target) },
        { details->n_labels ? "metadata" : NULL,
          envd_variables_to_json(details->labels, MIN(details->n_labels, ENTRY_LABELS_MAX)) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

static int copy_entry(void *out, const Guest__File *file, struct error *err)
{
    if (guest__file__get_packed_size(file) > ENTRY_MAX_BYTES)
        return guest_misbehaved(err, "too long a description of a file");
    return (*(void **)out = message_copy(&file->base)) ? 0 : error_no_memory(err);
}

int envd_entry_read(struct e2b_request *request, struct file_name name, Guest__File **out, struct error *err)
{
    return file_stat(&request->guest, name, copy_entry, out, err);
}
