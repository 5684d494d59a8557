#include "services/api/native/files/path.h"

#include "services/api/json/field.h"
#include "services/api/spec/command_spec.h"

#include <ctype.h>
#include <string.h>

static int check_path(const char *name, const char *path, struct error *err)
{
    if (!*path || strlen(path) > PATH_MAX_BYTES)
        return field_refuse(err, name, "must have 1 to %d bytes", PATH_MAX_BYTES);
    for (const char *c = path; *c; c++)
        if (iscntrl((unsigned char)*c))
            return field_refuse(err, name, "must have no control characters");
    return 0;
}

int path_field(const json_t *object, const char *name, const char **out, struct error *err)
{
    int r = field_require(object, name, err);
    if (r >= 0)
        r = field_text(object, name, PATH_MAX_BYTES, out, err);
    if (r < 0)
        return r;
    return check_path(name, *out, err);
}

int path_user_field(const json_t *object, const char **out, struct error *err)
{
    *out = "";
    return field_text(object, "user", COMMAND_USER_MAX_BYTES, out, err);
}

int path_from_body(const struct request *request, const char *name, struct file_name *out, struct error *err)
{
    *out = (struct file_name){ 0 };
    int r = path_field(request->body, name, &out->path, err);
    if (r < 0)
        return r;
    return path_user_field(request->body, &out->user, err);
}

int path_user_from_query(const struct request *request, const char **out, struct error *err)
{
    const char *user = http_query(request->http, "user");
    if (user && strlen(user) > COMMAND_USER_MAX_BYTES)
        return field_refuse(err, "user", "must have at most %d bytes", COMMAND_USER_MAX_BYTES);
    *out = user ? user : "";
    return 0;
}

int path_from_query(const struct request *request, struct file_name *out, struct error *err)
{
    *out = (struct file_name){ .path = http_query(request->http, "path") };
    if (!out->path)
        return field_refuse(err, "path", "is required");
    int r = path_user_from_query(request, &out->user, err);
    return r < 0 ? r : check_path("path", out->path, err);
}
