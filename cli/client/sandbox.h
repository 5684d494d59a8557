/* Calls on one sandbox that several verbs make. */
#pragma once

#include "cli/client/client.h"
#include "lib/id.h"

#include <jansson.h>

/* Returns once it is running. */
int sandbox_call_create(struct client *client, const json_t *request, struct sandbox_id *out, struct error *err);

/* `out` may be NULL. */
int sandbox_call_get(struct client *client, struct sandbox_id id, json_t **out, struct error *err);

struct sandbox_action {
    const char *method;
    const char *suffix; /* After the sandbox's path. */
    const char *doing;
    const json_t *body; /* Optional. */
};

extern const struct sandbox_action sandbox_action_delete;

/* Returns once the operation has succeeded. `operation` may be NULL. */
int sandbox_call_act(struct client *client, struct sandbox_id id, const struct sandbox_action *action,
                     json_t **operation, struct error *err);

/* Without `restarts` the sandbox is left stopped. */
int sandbox_call_rollback(struct client *client, struct sandbox_id id, struct snapshot_id snapshot, bool restarts,
                          json_t **operation, struct error *err);

/* For an action that answers with what it has made, however long that takes. */
int sandbox_call_make(struct client *client, struct sandbox_id id, const struct sandbox_action *action, json_t **reply,
                      struct error *err);

/* Makes a command or a session: `route` is "commands", "port-sessions" and so on. */
int sandbox_call_session(struct client *client, struct sandbox_id id, const char *route, const json_t *request,
                         struct session_id *out, struct error *err);

/* The `ready` condition of a failed sandbox, whose `reason` and `message` say why. Otherwise NULL. */
const json_t *sandbox_json_failure(const json_t *sandbox);
