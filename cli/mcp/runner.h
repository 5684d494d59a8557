/* Runs one call in a child process, where it blocks and takes signals as a verb does, while the server goes on. */
#pragma once

#include "cli/mcp/estate.h"
#include "cli/mcp/message.h"
#include "cli/mcp/tool.h"

struct runner {
    pid_t pid; /* 0 while it is free. */
    struct message request;
    int result_fd;
    bool is_cancelled;
};

/* Takes the request on success. The caller has one thread, keeps SIGTERM blocked, and has yet to use the client. */
int runner_start(struct runner *runner, const struct estate *estate, const struct tool *tool, struct message *request,
                 struct error *err);

/* Kills a command and ends a read. Any other change is completed, so that what it makes is on record. */
void runner_cancel(struct runner *runner);

/* Once its process has been waited for: frees it, and gives the reply, or NULL if it was cancelled. */
json_t *runner_finish(struct runner *runner);
