/* One call of a tool, and what the tools share. Each call has a process of its own. */
#pragma once

#include "cli/mcp/estate.h"
#include "cli/mcp/tool.h"
#include "lib/reader.h"

struct call {
    const struct estate *estate;
    struct client *client;
    const json_t *arguments;   /* Checked, and with their defaults. */
    struct sandbox_id sandbox; /* If the tool takes one. It is the estate's. */
    struct buffer text;
    bool lacks_memory; /* Some of the text is missing. */
};

/* Gives the result for tools/call, which says so if the call failed. NULL without memory. */
json_t *call_run(const struct estate *estate, const struct tool *tool, json_t *arguments);
json_t *call_failure(const struct error *err);

/* These add to the answer, and take any bytes. The second is for a few lines. */
void call_show(struct call *call, struct span bytes);
void call_say(struct call *call, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A line for each item from the argument "offset" on, for as many as fit, and how to get the rest. */
typedef int line_fn(const json_t *item, struct buffer *out, struct error *err);
int call_list_items(struct call *call, const json_t *items, line_fn *describe, const char *if_empty, struct error *err);

/* The estate's snapshot that this argument names. */
int call_snapshot(const struct call *call, const char *key, struct snapshot_id *out, struct error *err);

/* This argument as the API takes a path. If it is absent, the working directory. NULL without memory. */
json_t *call_path(const struct call *call, const char *key);

typedef int tool_fn(struct call *call, struct error *err);
tool_fn tool_create_sandbox, tool_list_sandboxes, tool_delete_sandbox, tool_fork;
tool_fn tool_run_command, tool_read_output, tool_kill_command;
tool_fn tool_read_file, tool_write_file, tool_list_files;
tool_fn tool_snapshot, tool_list_snapshots, tool_delete_snapshot, tool_rollback, tool_diff;
