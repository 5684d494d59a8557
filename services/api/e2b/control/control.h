/* E2B's control plane. */
#pragma once

#include "services/api/e2b/request.h"

e2b_handler e2b_sandbox_create, e2b_sandbox_create_v1;
e2b_handler e2b_sandbox_get, e2b_sandbox_list;
e2b_handler e2b_sandbox_connect, e2b_sandbox_pause, e2b_sandbox_kill, e2b_sandbox_fork;
e2b_handler e2b_sandbox_set_timeout, e2b_sandbox_set_retention;
e2b_handler e2b_network_update;
e2b_handler e2b_metrics, e2b_logs;
e2b_handler e2b_snapshot_take, e2b_snapshot_list, e2b_snapshot_delete;
e2b_handler e2b_secret_create, e2b_secret_list, e2b_secret_get, e2b_secret_update, e2b_secret_delete;
