#include "services/api/native/deltas/change.h"

#include "lib/helper_link.h"
#include "lib/message.h"
#include "proto/helper.pb-c.h"
#include "services/api/json/value.h"

#include <limits.h>
#include <string.h>

static const char *const kinds[] = {
    [HELPER__CHANGE__KIND__ADDED] = "added",
    [HELPER__CHANGE__KIND__MODIFIED] = "modified",
    [HELPER__CHANGE__KIND__REMOVED] = "removed",
};

static const char *const types[] = {
    [HELPER__CHANGE__TYPE__OTHER] = "other",
    [HELPER__CHANGE__TYPE__FILE] = "file",
    [HELPER__CHANGE__TYPE__DIRECTORY] = "directory",
    [HELPER__CHANGE__TYPE__SYMLINK] = "symlink",
};

bool change_path_is_absolute(struct span path)
{
    if (path.size == 0 || path.data[0] != '/' || memchr(path.data, '\0', path.size))
        return false;
    for (struct reader rest = reader_of(path.data, path.size); reader_skip(&rest, 1);) {
        struct reader name = rest;
        reader_seek(&rest, '/');
        if (name.left - rest.left == 2 && memcmp(name.next, "..", 2) == 0)
            return false;
    }
    return true;
}

/* Clients will join these paths to directories of their own. */
static bool is_well_formed(const Helper__Change *change)
{
    return (size_t)change->kind < ARRAY_SIZE(kinds) && (size_t)change->type < ARRAY_SIZE(types) &&
           change->path.len < PATH_MAX && change_path_is_absolute((struct span){ change->path.data, change->path.len });
}

static json_t *change_to_json(const Helper__Change *change)
{
    json_t *exact = json_stringn((const char *)change->path.data, change->path.len);
    const struct member members[] = {
        { "path", exact ? exact : value_bytes(change->path.data, change->path.len) },
        { exact ? NULL : "path_base64", exact ? NULL : value_base64(change->path.data, change->path.len) },
        { "change", json_string(kinds[change->kind]) },
        { "file_type", json_string(types[change->type]) },
        { "size_bytes", value_u64(change->size_bytes) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

int change_read(struct reader *list, json_t **out, struct error *err)
{
    struct span record;
    if (!reader_counted(list, CHANGE_PREFIX_BYTES, &record))
        return -EAGAIN;
    CLEANUP(message_freep) Helper__Change *change = helper__change__unpack(NULL, record.size, record.data);
    if (!change || !is_well_formed(change))
        return error_refuse(err, ERROR_PRECONDITION, "the helper VM sent a malformed change");
    json_t *json = change_to_json(change);
    if (!json)
        return error_no_memory(err);
    *out = json;
    return 0;
}
