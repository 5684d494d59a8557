/* Every native route. A test holds this table against proto/openapi.yaml. */
#include "lib/cleanup.h"
#include "services/api/native/deltas/deltas.h"
#include "services/api/native/encryption/encryption.h"
#include "services/api/native/files/files.h"
#include "services/api/native/handlers.h"
#include "services/api/native/hosts/hosts.h"
#include "services/api/native/network/network.h"
#include "services/api/native/openapi.h"
#include "services/api/native/ports/ports.h"
#include "services/api/native/sessions/sessions.h"
#include "services/api/native/templates/templates.h"
#include "services/api/native/tenants/tenants.h"

#define SANDBOX "/v1/sandboxes/{sandbox_id}"
#define PROCESS SANDBOX "/processes/{process_id}"
#define TEMPLATE "/v1/templates/{name}"
#define HOST "/v1/hosts/{host}"
#define TENANT "/v1/tenants/{tenant}"
#define JSON_BODY .json_max_bytes = ROUTE_JSON_BYTES

const struct route native_routes[] = {
    { "GET", "/health", handle_health, AUTH_NONE },
    { "GET", "/openapi.json", handle_openapi_full, AUTH_NONE },
    { "GET", "/openapi-m1.json", handle_openapi_stable, AUTH_NONE },
    { "GET", "/openapi-full.json", handle_openapi_full, AUTH_VIEWER },

    { "POST", "/v1/sandboxes", handle_sandbox_create, .replay = REPLAY_OPERATION, JSON_BODY, .stakes_itself = true },
    { "GET", "/v1/sandboxes", handle_sandbox_list, AUTH_VIEWER },
    { "GET", SANDBOX, handle_sandbox_get, AUTH_VIEWER },
    { "PATCH", SANDBOX, handle_sandbox_update, .replay = REPLAY_OPERATION, JSON_BODY },
    { "DELETE", SANDBOX, handle_sandbox_delete, .replay = REPLAY_OPERATION },
    { "POST", SANDBOX ":pause", handle_sandbox_action, .replay = REPLAY_OPERATION },
    { "POST", SANDBOX ":suspend", handle_sandbox_action, .replay = REPLAY_OPERATION },
    { "POST", SANDBOX ":wake", handle_sandbox_action, .replay = REPLAY_OPERATION },
    { "POST", SANDBOX ":resume", handle_sandbox_action, .replay = REPLAY_OPERATION },
    { "POST", SANDBOX ":restore", handle_sandbox_action, .replay = REPLAY_OPERATION },
    { "POST", SANDBOX ":stop", handle_sandbox_action, .replay = REPLAY_OPERATION },
    { "POST", SANDBOX ":kill", handle_sandbox_action, .replay = REPLAY_OPERATION },
    { "POST", SANDBOX ":start", handle_sandbox_action, .replay = REPLAY_OPERATION },
    { "POST", SANDBOX ":set_timeout", handle_sandbox_set_timeout, .replay = REPLAY_RESULT, JSON_BODY },
    { "GET", SANDBOX "/stats", handle_stats, AUTH_VIEWER },
    { "GET", SANDBOX "/metrics-stream", handle_metrics_stream, AUTH_VIEWER },
    { "GET", SANDBOX "/lifecycle-events", handle_lifecycle_events, AUTH_VIEWER },

    { "POST", SANDBOX "/snapshots", handle_snapshot_create, .replay = REPLAY_RESULT, JSON_BODY },
    { "GET", SANDBOX "/snapshots", handle_snapshot_list, AUTH_VIEWER },
    { "GET", SANDBOX "/snapshots/{snapshot_id}", handle_snapshot_get, AUTH_VIEWER },
    { "GET", SANDBOX "/diff", handle_diff },
    { "GET", SANDBOX "/snapshot-files/content", handle_snapshot_file },
    { "GET", "/v1/snapshots", handle_snapshot_list, AUTH_VIEWER },
    { "GET", "/v1/snapshots/{snapshot_id}", handle_snapshot_get, AUTH_VIEWER },
    { "DELETE", "/v1/snapshots/{snapshot_id}", handle_snapshot_delete, .replay = REPLAY_OPERATION },
    { "POST", SANDBOX ":checkpoint", handle_sandbox_action, .replay = REPLAY_OPERATION },
    { "POST", SANDBOX ":enable_snapshots", handle_sandbox_action, .replay = REPLAY_OPERATION },
    { "POST", SANDBOX ":disable_snapshots", handle_sandbox_action, .replay = REPLAY_OPERATION },
    { "POST", SANDBOX ":rollback", handle_sandbox_rollback, .replay = REPLAY_OPERATION, JSON_BODY },
    { "POST", SANDBOX ":fork", handle_sandbox_fork, .replay = REPLAY_RESULT, JSON_BODY },

    { "GET", "/v1/operations/{operation_id}", handle_operation_get, AUTH_VIEWER },
    { "GET", "/v1/operations/{operation_id}/events", handle_operation_events, AUTH_VIEWER },

    { "GET", "/v1/hosts", handle_host_list, AUTH_OPERATOR },
    { "GET", HOST, handle_host_get, AUTH_OPERATOR },
    { "DELETE", HOST, handle_host_forget, AUTH_OPERATOR },
    { "POST", HOST ":cordon", handle_host_cordon, AUTH_OPERATOR },
    { "POST", HOST ":uncordon", handle_host_uncordon, AUTH_OPERATOR },
    { "POST", HOST ":drain", handle_host_drain, AUTH_OPERATOR },
    { "POST", HOST ":rebuild", handle_host_rebuild, AUTH_OPERATOR },

    { "POST", "/v1/tenants", handle_tenant_create, AUTH_OPERATOR, .replay = REPLAY_RESULT, JSON_BODY },
    { "GET", "/v1/tenants", handle_tenant_list, AUTH_OPERATOR },
    { "GET", TENANT, handle_tenant_get, AUTH_OPERATOR },
    { "PATCH", TENANT, handle_tenant_update, AUTH_OPERATOR, JSON_BODY },
    { "DELETE", TENANT, handle_tenant_erase, AUTH_OPERATOR },
    { "POST", TENANT ":suspend", handle_tenant_suspend, AUTH_OPERATOR },
    { "POST", TENANT ":resume", handle_tenant_resume, AUTH_OPERATOR },
    { "GET", "/v1/connections", handle_connection_trace, AUTH_OPERATOR },
    { "GET", "/v1/tenant", handle_tenant_get_own, AUTH_VIEWER },
    { "GET", "/v1/usage", handle_usage, AUTH_VIEWER },
    { "GET", "/v1/audit-logs", handle_audit_log_list, AUTH_VIEWER },
    { "POST", "/v1/keys", handle_key_create, AUTH_ADMIN, JSON_BODY },
    { "GET", "/v1/keys", handle_key_list, AUTH_ADMIN },
    { "DELETE", "/v1/keys/{key_id}", handle_key_revoke, AUTH_ADMIN },
    { "POST", "/v1/sign-ins", handle_sign_in_create, AUTH_VIEWER, JSON_BODY },
    { "POST", "/v1/sign-ins:redeem", handle_sign_in_redeem, AUTH_NONE, .json_max_bytes = 1024 },

    { "GET", "/v1/templates", handle_template_list, AUTH_VIEWER },
    { "GET", TEMPLATE, handle_template_get, AUTH_VIEWER },
    { "DELETE", TEMPLATE, handle_template_delete },
    { "PUT", TEMPLATE "/tags/{tag}", handle_template_tag, JSON_BODY },
    { "DELETE", TEMPLATE "/tags/{tag}", handle_template_untag },
    { "PUT", TEMPLATE "/uploads/{key}", handle_template_upload },
    { "GET", TEMPLATE "/uploads/{key}", handle_template_upload_get },
    { "POST", TEMPLATE "/builds", handle_build_create, .replay = REPLAY_RESULT, JSON_BODY },
    { "GET", TEMPLATE "/builds", handle_build_list },
    { "GET", TEMPLATE "/builds/{build_id}", handle_build_get },
    { "GET", TEMPLATE "/builds/{build_id}/log", handle_build_log },

    { "GET", SANDBOX "/network-policy", handle_policy_get, AUTH_VIEWER },
    { "PUT", SANDBOX "/network-policy", handle_policy_put, .replay = REPLAY_OPERATION, JSON_BODY },
    { "DELETE", SANDBOX "/credentials/{secret}", handle_credential_revoke, .replay = REPLAY_OPERATION },
    { "GET", SANDBOX "/audit", handle_audit_log, AUTH_VIEWER },

    { "POST", "/v1/secrets", handle_secret_add, AUTH_ADMIN, .replay = REPLAY_RESULT, JSON_BODY },
    { "GET", "/v1/secrets", handle_secret_page, AUTH_VIEWER },
    { "GET", "/v1/secrets/{secret}", handle_secret_read, AUTH_VIEWER },
    { "PUT", "/v1/secrets/{secret}", handle_secret_replace, AUTH_ADMIN, .replay = REPLAY_RESULT, JSON_BODY },
    { "DELETE", "/v1/secrets/{secret}", handle_secret_remove, AUTH_ADMIN },

    { "GET", "/v1/encryption-key", handle_encryption_key_get, AUTH_VIEWER },
    { "PUT", "/v1/encryption-key", handle_encryption_key_set, AUTH_ADMIN, .replay = REPLAY_RESULT, JSON_BODY },
    { "POST", "/v1/encryption-key/rotate", handle_encryption_key_rotate, AUTH_ADMIN, .replay = REPLAY_RESULT,
      JSON_BODY },
    { "POST", "/v1/encryption-key/withdraw", handle_encryption_key_withdraw, AUTH_ADMIN, .replay = REPLAY_RESULT },
    { "POST", "/v1/encryption-key/restore", handle_encryption_key_restore, AUTH_ADMIN, .replay = REPLAY_RESULT,
      JSON_BODY },

    { "POST", SANDBOX "/exec", handle_exec, .replay = REPLAY_RESULT, JSON_BODY },
    { "POST", SANDBOX "/commands", handle_command_create, .replay = REPLAY_SESSION, JSON_BODY, .stakes_itself = true },
    { "GET", SANDBOX "/processes", handle_process_list },
    { "GET", PROCESS, handle_process_get },
    { "POST", PROCESS ":signal", handle_process_signal, JSON_BODY },
    { "POST", PROCESS ":kill", handle_process_kill },
    { "POST", PROCESS "/stdin", handle_process_stdin },
    { "GET", PROCESS "/events", handle_process_events },
    { "GET", "/v1/sessions/{session_id}/events", handle_session_events, AUTH_SESSION },

    { "POST", SANDBOX "/process-sessions", handle_process_session_create, .replay = REPLAY_SESSION, JSON_BODY },
    { "POST", SANDBOX "/terminal-sessions", handle_terminal_session_create, .replay = REPLAY_SESSION, JSON_BODY },
    { "POST", SANDBOX "/file-watch-sessions", handle_watch_session_create, .replay = REPLAY_SESSION, JSON_BODY },
    { "POST", SANDBOX "/port-sessions", handle_port_session_create, .replay = REPLAY_SESSION, JSON_BODY },
    { "GET", SANDBOX "/sessions", handle_session_list },
    { "GET", SANDBOX "/sessions/{session_id}", handle_session_get },
    { "DELETE", SANDBOX "/sessions/{session_id}", handle_session_revoke },
    { "GET", "/v1/sessions/{session_id}/attach", handle_session_attach, AUTH_SESSION },
    { "*", "/v1/sessions/{session_id}/proxy", handle_session_proxy, AUTH_SESSION },
    { "*", "/v1/sessions/{session_id}/proxy/{path...}", handle_session_proxy, AUTH_SESSION },

    { "GET", SANDBOX "/ports", handle_port_list, AUTH_VIEWER },
    { "POST", SANDBOX "/ports/{port}/open", handle_port_open, .replay = REPLAY_RESULT, JSON_BODY },
    { "POST", SANDBOX "/ports/{port}/close", handle_port_close, .replay = REPLAY_RESULT, JSON_BODY },
    { "*", SANDBOX "/ports/{port}/proxy", handle_port_proxy, AUTH_NONE },
    { "*", SANDBOX "/ports/{port}/proxy/{path...}", handle_port_proxy, AUTH_NONE },

    { "PUT", SANDBOX "/files/content", handle_file_upload },
    { "GET", SANDBOX "/files/content", handle_file_download },
    { "POST", SANDBOX "/files:stat", handle_file_stat, JSON_BODY },
    { "POST", SANDBOX "/files:list", handle_file_list, JSON_BODY },
    { "POST", SANDBOX "/files:read", handle_file_read, JSON_BODY },
    { "POST", SANDBOX "/files:write", handle_file_write, .replay = REPLAY_FILE,
      .json_max_bytes = FILES_JSON_BYTES(FILES_WRITE_MAX_BYTES) },
    { "POST", SANDBOX "/files:write_batch", handle_file_write_batch, .replay = REPLAY_FILE,
      .json_max_bytes = FILES_JSON_BYTES(FILES_BATCH_MAX_BYTES) },
    { "POST", SANDBOX "/files:mkdir", handle_file_mkdir, .replay = REPLAY_FILE, JSON_BODY },
    { "POST", SANDBOX "/files:remove", handle_file_remove, .replay = REPLAY_FILE, JSON_BODY },
    { "POST", SANDBOX "/files:rename", handle_file_rename, .replay = REPLAY_FILE, JSON_BODY },
};

const size_t native_route_count = ARRAY_SIZE(native_routes);
