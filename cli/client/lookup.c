#include "cli/client/lookup.h"

#include "cli/client/call.h"
#include "cli/client/field.h"
#include "lib/text.h"

#define CANDIDATES_SHOWN 6
#define SNAPSHOT_PART_MIN 6

/* Refuses a choice among several, and lists as many as a message holds. */
static int refuse_ambiguous(const char *text, const json_t *matches, const char *id_key, struct error *err)
{
    char list[sizeof err->message] = "";
    size_t count = json_array_size(matches);
    for (size_t i = 0; i < count && i < CANDIDATES_SHOWN; i++) {
        const json_t *match = json_array_get(matches, i);
        const char *name = field_text(match, "name");
        size_t length = strlen(list);
        (void)text_format(list + length, sizeof list - length, *name ? "%s%s (%.24s)" : "%s%s%s", i ? ", " : "",
                          field_text(match, id_key), name);
    }
    return error_refuse(err, ERROR_CONFLICT, "\"%.48s\" is ambiguous, with %zu matches: %s%s", text, count, list,
                        count > CANDIDATES_SHOWN ? ", ..." : "");
}

static void keep_ids_with(json_t *items, const char *id_key, const char *part)
{
    for (size_t i = json_array_size(items); i > 0; i--)
        if (!*part || !strcasestr(field_text(json_array_get(items, i - 1), id_key), part))
            json_array_remove(items, i - 1);
}

int lookup_named(struct client *client, const char *name, json_t **out, struct error *err)
{
    struct api_path path = { "/v1/sandboxes" };
    int r = api_path_add(&path, "name", name, err);
    return r < 0 ? r : call_list(client, &path, out, err);
}

static bool could_be_in_id(const char *text, const char *prefix)
{
    const char *digits = text_after(text, prefix);
    digits = digits ? digits : text;
    return digits[strspn(digits, "0123456789abcdefABCDEF-")] == '\0';
}

int lookup_sandbox(struct client *client, const char *text, struct sandbox_id *out, struct error *err)
{
    if (sandbox_id_parse(text, out) == 0)
        return 0;
    /* An unset shell variable must never select a sandbox. */
    if (!*text)
        return error_refuse(err, ERROR_INVALID, "the sandbox's name or ID is empty");

    json_auto_t *named = NULL;
    json_auto_t *all = NULL;
    int r = lookup_named(client, text, &named, err);
    if (r == 0 && json_array_size(named) == 0 && could_be_in_id(text, "sbx_"))
        r = call_list(client, &(struct api_path){ "/v1/sandboxes" }, &all, err);
    if (r < 0)
        return r;
    keep_ids_with(all, "id", text);

    const json_t *matches = all ? all : named;
    if (json_array_size(matches) > 1)
        return refuse_ambiguous(text, matches, "id", err);
    if (sandbox_id_parse(field_text(json_array_get(matches, 0), "id"), out) < 0)
        return error_refuse(err, ERROR_NOT_FOUND, "no sandbox has the name or ID \"%s\"; `berth ls` lists them", text);
    return 0;
}

int lookup_open(const char *text, struct client **client, struct sandbox_id *out, struct error *err)
{
    int r = client_open(client, err);
    return r < 0 ? r : lookup_sandbox(*client, text, out, err);
}

int lookup_snapshots(struct client *client, const struct sandbox_id *sandbox, const char *label, json_t **out,
                     struct error *err)
{
    struct api_path path = { "/v1/snapshots" };
    if (sandbox)
        api_path_format(&path, "/v1/sandboxes/%s/snapshots", sandbox->text);
    int r = api_path_add(&path, "label", label, err);
    return r < 0 ? r : call_list(client, &path, out, err);
}

int lookup_snapshot(struct client *client, const struct sandbox_id *sandbox, const char *text, struct snapshot_id *out,
                    struct error *err)
{
    if (snapshot_id_parse(text, out) == 0)
        return 0;
    if (!*text)
        return error_refuse(err, ERROR_INVALID, "the snapshot's label or ID is empty");

    json_auto_t *labelled = NULL;
    json_auto_t *all = NULL;
    int r = lookup_snapshots(client, sandbox, text, &labelled, err);
    /* A label such as "2" or "b" that is missing must not select whichever ID happens to hold it. */
    if (r == 0 && json_array_size(labelled) == 0 && strlen(text) >= SNAPSHOT_PART_MIN && could_be_in_id(text, "snap_"))
        r = lookup_snapshots(client, sandbox, NULL, &all, err);
    if (r < 0)
        return r;
    keep_ids_with(all, "id", text);

    const json_t *matches = all ? all : labelled;
    if (json_array_size(matches) > 1 && (all || !sandbox))
        return refuse_ambiguous(text, matches, "id", err);
    if (snapshot_id_parse(field_text(json_array_get(matches, 0), "id"), out) < 0)
        return error_refuse(err, ERROR_NOT_FOUND,
                            "no snapshot has the label or ID \"%s\"; `berth snapshot ls` lists them", text);
    return 0;
}

int lookup_processes(struct client *client, struct sandbox_id sandbox, bool with_exited, json_t **out,
                     struct error *err)
{
    /* The list is ordered by ID, and IDs by time. */
    struct api_path path;
    api_path_format(&path, "/v1/sandboxes/%s/processes%s", sandbox.text, with_exited ? "?state=all" : "");
    return call_list(client, &path, out, err);
}

static int newest_detached(const json_t *processes, struct session_id *out, struct error *err)
{
    for (size_t i = json_array_size(processes); i > 0; i--) {
        const json_t *process = json_array_get(processes, i - 1);
        if (field_flag(process, "retained") && session_id_parse(field_text(process, "process_id"), out) == 0)
            return 0;
    }
    return error_refuse(err, ERROR_NOT_FOUND, "the sandbox has no detached process; `berth exec -d` starts one");
}

int lookup_process(struct client *client, struct sandbox_id sandbox, const char *text, struct session_id *out,
                   struct error *err)
{
    if (text && session_id_parse(text, out) == 0)
        return 0;

    json_auto_t *processes = NULL;
    int r = lookup_processes(client, sandbox, true, &processes, err);
    if (r < 0)
        return r;
    if (!text)
        return newest_detached(processes, out, err);

    keep_ids_with(processes, "process_id", text);
    if (json_array_size(processes) > 1)
        return refuse_ambiguous(text, processes, "process_id", err);
    if (session_id_parse(field_text(json_array_get(processes, 0), "process_id"), out) < 0)
        return error_refuse(err, ERROR_NOT_FOUND, "no process has the ID \"%s\"; `berth ps -a` lists them", text);
    return 0;
}
