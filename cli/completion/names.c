#include "cli/completion/names.h"

#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/client/lookup.h"
#include "cli/output/cell.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <sys/timerfd.h>

#define PATIENCE_S 5

/* Inside backquotes a shell takes one layer of quoting off these two. */
#define UNFIT "`\\"

static const struct source {
    const char *path;
    const char *path_in_sandbox;
    const char *name_key, *id_key;
    const char *unfit;
} sources[VALUE_KIND_COUNT] = {
    [VALUE_SANDBOX] = { "/v1/sandboxes", NULL, "name", "id", UNFIT },
    [VALUE_SOURCE] = { "/v1/sandboxes", NULL, "name", "id", UNFIT ":/" },
    [VALUE_DESTINATION] = { "/v1/sandboxes", NULL, "name", "id", UNFIT ":/" },
    [VALUE_SNAPSHOT] = { "/v1/snapshots", "snapshots", "label", "id", UNFIT },
    [VALUE_PROCESS] = { NULL, "processes?state=all", "process_id", "", UNFIT },
    [VALUE_TEMPLATE] = { "/v1/templates", NULL, "name", "", UNFIT },
    [VALUE_SECRET] = { "/v1/secrets", NULL, "name", "", UNFIT },
    [VALUE_HOST] = { "/v1/hosts", NULL, "name", "", UNFIT },
    [VALUE_TENANT] = { "/v1/tenants", NULL, "name", "id", UNFIT },
};

static json_t *items_fetch(const struct source *source, const char *sandbox)
{
    bool is_narrowed = sandbox && source->path_in_sandbox;
    if (!is_narrowed && !source->path)
        return NULL;
    struct error err = { 0 };
    CLEANUP(client_freep) struct client *client = NULL;
    CLEANUP(closep) int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (timerfd_settime(timer, 0, &(struct itimerspec){ .it_value.tv_sec = PATIENCE_S }, NULL) < 0 ||
        client_open(&client, &err) < 0)
        return NULL;
    client->interrupt_fd = timer;

    struct api_path path;
    struct sandbox_id id;
    if (!is_narrowed)
        api_path_format(&path, "%s", source->path);
    else if (lookup_sandbox(client, sandbox, &id, &err) == 0)
        api_path_format(&path, "/v1/sandboxes/%s/%s", id.text, source->path_in_sandbox);
    else
        return NULL;
    json_t *items = NULL;
    return call_list(client, &path, &items, &err) == 0 ? items : NULL;
}

/* Returns whether it was fit to add. */
static bool name_add(json_t *names, const struct source *source, const char *name)
{
    struct cell safe;
    text_escape(name, strlen(name), safe.text, sizeof safe.text);
    return *name && *name != '-' && !strpbrk(name, source->unfit) && strcmp(name, safe.text) == 0 &&
           json_array_append_new(names, json_string(name)) == 0;
}

json_t *names_fetch(enum value_kind kind, const char *sandbox, const char *typed)
{
    const struct source *source = &sources[kind];
    json_auto_t *items = items_fetch(source, sandbox);
    json_t *names = json_array();
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (!name_add(names, source, field_text(item, source->name_key)) || strchr(typed, '_'))
            name_add(names, source, field_text(item, source->id_key));

        const json_t *tags = strchr(typed, ':') ? json_object_get(item, "variants") : NULL;
        for (size_t j = 0; j < json_array_size(tags); j++)
            name_add(names, source, field_text(json_array_get(tags, j), "reference"));
    }
    return names;
}
