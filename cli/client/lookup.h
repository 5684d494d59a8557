/* From what a user typed to the ID of a sandbox, a snapshot or a process. */
#pragma once

#include "cli/client/client.h"
#include "lib/id.h"

#include <jansson.h>

/* A whole ID, which costs no request; else a name; else a unique part of an ID. */
int lookup_sandbox(struct client *client, const char *text, struct sandbox_id *out, struct error *err);

/* Opens a client and looks the sandbox up, as most verbs begin. */
int lookup_open(const char *text, struct client **client, struct sandbox_id *out, struct error *err);

/* The sandboxes with exactly this name, as an array. */
int lookup_named(struct client *client, const char *name, json_t **out, struct error *err);

/* Newest first. `sandbox` and `label` are each NULL for all. */
int lookup_snapshots(struct client *client, const struct sandbox_id *sandbox, const char *label, json_t **out,
                     struct error *err);

/* A whole ID, which costs no request; else a label; else a unique part of an ID. Among one sandbox's snapshots a label
 * means the newest that has it. With a NULL `sandbox` it must be unique. */
int lookup_snapshot(struct client *client, const struct sandbox_id *sandbox, const char *text, struct snapshot_id *out,
                    struct error *err);

/* The sandbox's processes, oldest first. */
int lookup_processes(struct client *client, struct sandbox_id sandbox, bool with_exited, json_t **out,
                     struct error *err);

/* A unique part of a process's ID, or NULL for the newest detached process. */
int lookup_process(struct client *client, struct sandbox_id sandbox, const char *text, struct session_id *out,
                   struct error *err);
