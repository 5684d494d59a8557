/* What the calls on processes share. E2B names a process by its PID, where the daemon has a stream's ID. */
#pragma once

#include "services/api/e2b/request.h"

/* What E2B sets in every command, before the caller's own variables. */
enum envd_variable { ENVD_SANDBOX, ENVD_SANDBOX_ID, ENVD_TEMPLATE_ID, ENVD_VARIABLE_COUNT };
extern const char *const envd_variable_names[ENVD_VARIABLE_COUNT];

struct envd_process {
    struct session_id stream;
    bool has_terminal;
    uint64_t read_offset;
};

/* Finds the one that the message's `process` selects, or gives -ESRCH. */
int envd_process_find(struct e2b_request *request, const json_t *message, bool may_have_ended, struct envd_process *out,
                      struct error *err);

/* A request's `pty`. Leaves `out` as it was if there is none. */
int envd_terminal_parse(struct e2b_request *request, Guest__TerminalSize **out, struct error *err);
