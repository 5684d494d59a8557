#include "cli/template/follow.h"

#include "cli/client/call.h"
#include "cli/client/events.h"
#include "cli/client/field.h"
#include "cli/client/refusal.h"
#include "cli/output/line.h"
#include "cli/output/progress.h"
#include "lib/cleanup.h"

struct following {
    const json_t *steps;
    bool is_quiet;
    uint64_t last_id;
    struct retry retry;
    json_t *ended;
};

/* The server puts "base" before the Dockerfile's steps, and "finalize" after them. */
static size_t steps_before(const json_t *steps, const char *label)
{
    for (size_t i = 0; i < json_array_size(steps); i++)
        if (strcmp(json_string_value(json_array_get(steps, i)), label) == 0)
            return 1 + i;
    return strcmp(label, "finalize") == 0 ? 1 + json_array_size(steps) : 0;
}

static void entry_show(const json_t *entry, const json_t *steps)
{
    progress_clear();
    line_write(stderr, "%s", field_text(entry, "text"));
    (void)fputc('\n', stderr);
    progress_count("Building", steps_before(steps, field_text(entry, "step")), json_array_size(steps) + 2);
}

static int follow_once(struct client *client, const char *path, struct following *following, struct error *err)
{
    CLEANUP(event_source_clear) struct event_source source = { 0 };
    int r = event_source_open(&source, client, (struct api_request){ "GET", path }, following->last_id, err);
    if (r == 0)
        following->retry = (struct retry){ 0 };
    while (r == 0 && !following->ended) {
        json_auto_t *event = NULL;
        uint64_t id = 0;
        r = event_source_next(&source, &event, &id, err);
        if (r < 0 || !event)
            return r < 0 ? r : error_refuse(err, ERROR_UNAVAILABLE, "the build's log broke off");
        if (id)
            following->last_id = id;
        else if (*field_text(event, "code"))
            r = refusal_of_event(event, err);
        else
            following->ended = TAKE(event);
        if (id && !following->is_quiet && field_is(event, "level", "info"))
            entry_show(event, following->steps);
    }
    return r;
}

int build_follow(struct client *client, const char *template, const json_t *steps, bool is_quiet, json_t **build,
                 struct error *err)
{
    const char *id = field_text(*build, "id");
    if (id[strspn(id, "0123456789abcdef-")])
        return error_set(err, -EPROTO, "the server sent no build's ID");
    struct api_path path;
    api_path_format(&path, "/v1/templates/%s/builds/%s/log", template, id);
    struct following following = { .steps = steps, .is_quiet = is_quiet };
    int r;
    do
        r = follow_once(client, path.text, &following, err);
    while (r < 0 && client_retries(client, &following.retry, err));
    progress_clear();
    json_decref(*build);
    *build = following.ended;
    return r;
}
