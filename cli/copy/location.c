#include "cli/copy/location.h"

#include "lib/text.h"

#include <string.h>

static int refuse_long(const char *path, struct error *err)
{
    return error_refuse(err, ERROR_TOO_LARGE, "the path is too long: %.200s", path);
}

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static const char *without_home(const char *path)
{
    if (path[0] == '~' && (path[1] == '\0' || path[1] == '/'))
        path += 1 + strspn(path + 1, "/");
    return *path ? path : ".";
}

int location_parse(const char *text, struct location *out, struct error *err)
{
    struct location location = { .side = strcmp(text, "-") == 0 ? LOCATION_STREAM : LOCATION_LOCAL };
    const char *path = text;
    const char *colon = strchr(text, ':');
    if (colon && text[0] != '/' && text[0] != '.') {
        location.side = LOCATION_SANDBOX;
        path = without_home(colon + 1);
        if (text_format(location.sandbox, sizeof location.sandbox, "%.*s", (int)(colon - text), text) < 0)
            return error_refuse(err, ERROR_TOO_LARGE, "the sandbox's name is too long");
    }
    if (!*path)
        return error_refuse(err, ERROR_INVALID, "the path is empty");
    if (text_copy(location.path, sizeof location.path, path) < 0)
        return refuse_long(path, err);

    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/'; length--) {
        location.path[length - 1] = '\0';
        location.ends_in_slash = true;
    }
    *out = location;
    return 0;
}

bool location_is_content(const struct location *location)
{
    const char *name = last_name(location->path);
    return !*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

static int place_set(struct place *place, const char *directory, size_t length, const char *name, struct error *err)
{
    if (text_format(place->directory, sizeof place->directory, "%.*s", (int)length, directory) < 0 ||
        text_copy(place->name, sizeof place->name, name) < 0)
        return refuse_long(name, err);
    return 0;
}

int place_of_path(const char *path, struct place *out, struct error *err)
{
    const char *name = last_name(path);
    if (name == path)
        return place_set(out, ".", 1, name, err);
    size_t length = (size_t)(name - path) - 1;
    return place_set(out, path, length > 0 ? length : 1, name, err);
}

int place_to_path(const struct place *place, char out[PATH_MAX], struct error *err)
{
    const char *separator = *place->name && strcmp(place->directory, "/") != 0 ? "/" : "";
    if (text_format(out, PATH_MAX, "%s%s%s", place->directory, separator, place->name) < 0)
        return refuse_long(place->directory, err);
    return 0;
}

int place_choose(const struct location *source, enum node_kind kind, const struct location *destination,
                 const struct node *found, struct place *out, struct error *err)
{
    if (found->kind == NODE_DIRECTORY)
        return place_set(out, found->path, strlen(found->path),
                         location_is_content(source) ? "" : last_name(source->path), err);

    if (kind == NODE_DIRECTORY && found->kind != NODE_ABSENT)
        return error_refuse(err, ERROR_CONFLICT, "cannot copy a directory over the file %s", destination->path);
    if (location_is_content(destination) || (kind != NODE_DIRECTORY && destination->ends_in_slash))
        return error_refuse(err, ERROR_NOT_FOUND, "%s is not a directory", destination->path);
    return place_of_path(found->path, out, err);
}
