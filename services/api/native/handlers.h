/* The handlers for sandboxes, snapshots, operations, commands and processes. routes.c gives their paths. */
#pragma once

#include "services/api/native/request.h"

/* health.c */
int handle_health(struct request *request, struct error *err);

/* sandboxes.c */
int handle_sandbox_list(struct request *request, struct error *err);
int handle_sandbox_get(struct request *request, struct error *err);
int handle_sandbox_set_timeout(struct request *request, struct error *err);

/* operations.c */
int handle_sandbox_create(struct request *request, struct error *err);
int handle_sandbox_update(struct request *request, struct error *err);
int handle_sandbox_delete(struct request *request, struct error *err);
int handle_sandbox_rollback(struct request *request, struct error *err);
int handle_sandbox_action(struct request *request, struct error *err); /* The one that its route names after ':'. */
int handle_operation_get(struct request *request, struct error *err);

/* fork.c */
int handle_sandbox_fork(struct request *request, struct error *err);

/* snapshots.c. A list or a get is of the sandbox in the path, if there is one. */
int handle_snapshot_create(struct request *request, struct error *err);
int handle_snapshot_list(struct request *request, struct error *err);
int handle_snapshot_get(struct request *request, struct error *err);
int handle_snapshot_delete(struct request *request, struct error *err);

/* operation_events.c */
int handle_operation_events(struct request *request, struct error *err);
int handle_lifecycle_events(struct request *request, struct error *err);

/* stats.c */
int handle_stats(struct request *request, struct error *err);
int handle_metrics_stream(struct request *request, struct error *err);

/* commands.c */
int handle_command_create(struct request *request, struct error *err);

/* exec.c */
int handle_exec(struct request *request, struct error *err);

/* stdin.c */
int handle_process_stdin(struct request *request, struct error *err);

/* processes.c */
int handle_process_list(struct request *request, struct error *err);
int handle_process_get(struct request *request, struct error *err);
int handle_process_signal(struct request *request, struct error *err);
int handle_process_kill(struct request *request, struct error *err);

/* events.c */
int handle_session_events(struct request *request, struct error *err);
int handle_process_events(struct request *request, struct error *err);
