#include "cli/copy/guest.h"

#include "cli/client/call.h"
#include "cli/client/field.h"
#include "lib/text.h"

#define LINKS_MAX 40

static int file_call(const struct copy *copy, const char *verb, const char *path, json_t **reply, struct error *err)
{
    struct api_path route;
    api_path_format(&route, "/v1/sandboxes/%s/files:%s", copy->sandbox.text, verb);
    json_auto_t *body = json_object();
    int r = field_set_text(body, "path", path, err);
    if (r == 0)
        r = field_set_text(body, "user", copy->user, err);
    struct api_request request = { .method = "POST", .path = route.text, .json = body };
    return r < 0 ? r : call_json(copy->client, request, reply, err);
}

static void node_describe(struct node *node, const json_t *entry)
{
    node->kind = NODE_DATA;
    if (field_is(entry, "file_type", "directory"))
        node->kind = NODE_DIRECTORY;
    if (field_is(entry, "file_type", "symlink"))
        node->kind = NODE_SYMLINK;
    node->mode = (uint32_t)field_number(entry, "mode");
    node->size_bytes = field_number(entry, "size_bytes");

    struct tm modified = { 0 };
    bool has_time = strptime(field_text(entry, "modified_at"), "%Y-%m-%dT%H:%M:%S", &modified) != NULL;
    node->modified = (struct timespec){ .tv_sec = has_time ? timegm(&modified) : time(NULL) };
}

static int link_follow(struct node *node, const char *target, struct error *err)
{
    struct place link = { 0 };
    int r = target[0] == '/' ? 0 : place_of_path(node->path, &link, err);
    if (r < 0)
        return r;
    if (text_format(node->path, sizeof node->path, "%s%s%s", link.directory, *link.directory ? "/" : "", target) < 0)
        return error_refuse(err, ERROR_TOO_LARGE, "a link in the sandbox leads to too long a path");
    for (size_t length = strlen(node->path); length > 1 && node->path[length - 1] == '/'; length--)
        node->path[length - 1] = '\0';
    return 0;
}

int copy_stat_guest(const struct copy *copy, const char *path, bool follows, struct node *out, struct error *err)
{
    *out = (struct node){ 0 };
    (void)text_copy(out->path, sizeof out->path, path);

    for (int links = 0; links < LINKS_MAX; links++) {
        json_auto_t *reply = NULL;
        out->kind = NODE_ABSENT;
        int r = file_call(copy, "stat", out->path, &reply, err);
        /* Only a 404 for a path names a resource. */
        if (r < 0)
            return err->kind == ERROR_NOT_FOUND && error_get_detail(err, "resource") ? 0 : r;

        const json_t *entry = json_object_get(reply, "entry");
        node_describe(out, entry);
        if (!follows || out->kind != NODE_SYMLINK)
            return 0;
        r = link_follow(out, field_text(entry, "symlink_target"), err);
        if (r < 0)
            return r;
    }
    return error_errno(err, -ELOOP, "%s", path);
}

int copy_make_directory(const struct copy *copy, const char *path, struct error *err)
{
    return file_call(copy, "mkdir", path, NULL, err);
}
