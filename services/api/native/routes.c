/* Every native route. A test holds this table against proto/openapi.yaml. */
#include "lib/cleanup.h"
#include "services/api/native/handlers.h"
#include "services/api/native/openapi.h"

#define SANDBOX "/v1/sandboxes/{sandbox_id}"
#define PROCESS SANDBOX "/processes/{process_id}"
#define JSON_BODY .json_max_bytes = ROUTE_JSON_BYTES

const struct route native_routes[] = {
    { "GET", "/health", handle_health, AUTH_NONE },
    { "GET", "/openapi.json", handle_openapi_full, AUTH_NONE },
    { "GET", "/openapi-m1.json", handle_openapi_stable, AUTH_NONE },
    { "GET", "/openapi-full.json", handle_openapi_full },

    { "POST", "/v1/sandboxes", handle_sandbox_create, .replay = REPLAY_OPERATION, JSON_BODY, .stakes_itself = true },
    { "GET", "/v1/sandboxes", handle_sandbox_list },
    { "GET", SANDBOX, handle_sandbox_get },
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
    { "GET", SANDBOX "/stats", handle_stats },
    { "GET", SANDBOX "/metrics-stream", handle_metrics_stream },
    { "GET", SANDBOX "/lifecycle-events", handle_lifecycle_events },

    { "GET", "/v1/operations/{operation_id}", handle_operation_get },
    { "GET", "/v1/operations/{operation_id}/events", handle_operation_events },

    { "GET", "/v1/templates", handle_template_list },
    { "GET", "/v1/templates/{name}", handle_template_get },

    { "POST", SANDBOX "/exec", handle_exec, .replay = REPLAY_RESULT, JSON_BODY },
    { "POST", SANDBOX "/commands", handle_command_create, .replay = REPLAY_SESSION, JSON_BODY, .stakes_itself = true },
    { "GET", SANDBOX "/processes", handle_process_list },
    { "GET", PROCESS, handle_process_get },
    { "POST", PROCESS ":signal", handle_process_signal, JSON_BODY },
    { "POST", PROCESS ":kill", handle_process_kill },
    { "POST", PROCESS "/stdin", handle_process_stdin },
    { "GET", PROCESS "/events", handle_process_events },
    { "GET", "/v1/sessions/{session_id}/events", handle_session_events, AUTH_SESSION },
};

const size_t native_route_count = ARRAY_SIZE(native_routes);
