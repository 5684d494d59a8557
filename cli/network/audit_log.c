#include "cli/network/audit_log.h"

#include "cli/client/events.h"
#include "cli/client/field.h"
#include "cli/client/refusal.h"
#include "lib/cleanup.h"

#define EXPORT_LINE_MAX_BYTES (1024 * 1024)

struct paging {
    struct audit_visitor visitor;
    json_t **seal;
};

static int page_visit(void *context, const json_t *page, struct error *err)
{
    const struct paging *paging = context;
    json_decref(*paging->seal);
    *paging->seal = json_incref(json_object_get(page, "seal"));

    const json_t *records = json_object_get(page, "data");
    int r = 0;
    for (size_t i = 0; r == 0 && i < json_array_size(records); i++)
        r = paging->visitor.visit(paging->visitor.context, json_array_get(records, i), err);
    return r;
}

int audit_log_read(struct client *client, const struct api_path *path, struct audit_visitor visitor, json_t **seal,
                   struct error *err)
{
    return call_pages(client, path, page_visit, &(struct paging){ visitor, seal }, err);
}

struct following {
    struct audit_visitor visitor;
    uint64_t last_id;
    struct retry retry;
};

static int connection_follow(struct client *client, const char *path, struct following *following, struct error *err)
{
    CLEANUP(event_source_clear) struct event_source source = { 0 };
    struct api_request request = { .method = "GET", .path = path };
    int r = event_source_open(&source, client, request, following->last_id, err);
    if (r == 0)
        following->retry = (struct retry){ 0 };

    while (r == 0) {
        json_auto_t *event = NULL;
        uint64_t id = 0;
        r = event_source_next(&source, &event, &id, err);
        if (r < 0 || !event)
            break;
        if (id) {
            following->last_id = id;
            r = following->visitor.visit(following->visitor.context, event, err);
        } else if (*field_text(event, "code")) {
            r = refusal_of_event(event, err);
        }
    }
    return r;
}

int audit_log_follow(struct client *client, const struct api_path *path, struct audit_visitor visitor,
                     struct error *err)
{
    struct following following = { .visitor = visitor };
    int r = 0;
    do
        r = connection_follow(client, path->text, &following, err);
    while (r < 0 && client_retries(client, &following.retry, err));
    return r;
}

int audit_export_read(FILE *file, struct audit_visitor visitor, json_t **seal, struct error *err)
{
    CLEANUP(freep) char *line = malloc(EXPORT_LINE_MAX_BYTES);
    if (!line)
        return error_no_memory(err);

    for (size_t number = 1; fgets(line, EXPORT_LINE_MAX_BYTES, file); number++) {
        /* A repeated key could show one value to a reader and another to the hash. */
        json_auto_t *object = json_loads(line, JSON_REJECT_DUPLICATES, NULL);
        if (!json_is_object(object) || (!strchr(line, '\n') && !feof(file)))
            return error_refuse(err, ERROR_INVALID, "line %zu is not a record", number);
        if (*seal)
            return error_refuse(err, ERROR_INVALID, "line %zu comes after the seal", number);
        *seal = json_object_size(object) == 1 ? json_incref(json_object_get(object, "seal")) : NULL;
        int r = *seal ? 0 : visitor.visit(visitor.context, object, err);
        if (r < 0)
            return r;
    }
    if (ferror(file))
        return error_errno(err, -errno, "cannot read the file");
    return *seal ? 0 : error_refuse(err, ERROR_INVALID, "the tail was cut: the file does not end with a seal");
}
