/* Every route of E2B's dialect. */
#include "services/api/e2b/control/control.h"
#include "services/api/e2b/envd/envd.h"
#include "services/api/e2b/failure.h"
#include "services/api/e2b/route.h"
#include "services/api/e2b/templates/templates.h"

static int refuse_volumes(struct e2b_request *request, struct error *err)
{
    (void)request;
    return e2b_refuse_unsupported(err, "Volumes");
}

static int refuse_teams(struct e2b_request *request, struct error *err)
{
    (void)request;
    return e2b_refuse_unsupported(err, "Teams and billing");
}

static int refuse_other(struct e2b_request *request, struct error *err)
{
    return e2b_refuse_unsupported(err, http_path(request->http));
}

const struct e2b_route e2b_control_routes[] = {
    { "POST", "/sandboxes", e2b_sandbox_create_v1, E2B_BODY_JSON },
    { "POST", "/v2/sandboxes", e2b_sandbox_create, E2B_BODY_JSON },
    { "GET", "/v2/sandboxes", e2b_sandbox_list, .auth = E2B_AUTH_VIEWER },
    { "GET", "/sandboxes/*", e2b_sandbox_get },
    { "DELETE", "/sandboxes/*", e2b_sandbox_kill },
    { "POST", "/sandboxes/*/connect", e2b_sandbox_connect, E2B_BODY_JSON },
    { "POST", "/v2/sandboxes/*/connect", e2b_sandbox_connect, E2B_BODY_JSON },
    { "POST", "/sandboxes/*/pause", e2b_sandbox_pause, E2B_BODY_JSON },
    { "POST", "/sandboxes/*/timeout", e2b_sandbox_set_timeout, E2B_BODY_JSON },
    { "PUT", "/sandboxes/*/paused-retention", e2b_sandbox_set_retention, E2B_BODY_JSON },
    { "PUT", "/sandboxes/*/network", e2b_network_update, E2B_BODY_JSON },
    { "GET", "/sandboxes/*/metrics", e2b_metrics, .auth = E2B_AUTH_VIEWER },
    { "GET", "/sandboxes/*/logs", e2b_logs, .auth = E2B_AUTH_VIEWER },

    { "POST", "/sandboxes/*/fork", e2b_sandbox_fork, E2B_BODY_JSON },
    { "POST", "/sandboxes/*/snapshots", e2b_snapshot_take, E2B_BODY_JSON },
    { "GET", "/snapshots", e2b_snapshot_list, .auth = E2B_AUTH_VIEWER },

    { "POST", "/v3/templates", e2b_build_open, E2B_BODY_JSON },
    { "GET", "/templates/*/files/*", e2b_upload_link },
    { "PUT", "/templates/*/files/*", e2b_upload_receive, .auth = E2B_AUTH_OPEN },
    { "POST", "/v2/templates/*/builds/*", e2b_build_start, E2B_BODY_JSON },
    { "GET", "/templates/*/builds/*/status", e2b_build_status },
    { "GET", "/templates/aliases/*", e2b_template_alias, .auth = E2B_AUTH_VIEWER },
    { "POST", "/templates/tags", e2b_tags_assign, E2B_BODY_JSON },
    { "DELETE", "/templates/tags", e2b_tags_remove, E2B_BODY_JSON },
    { "GET", "/templates/*/tags", e2b_tags_list, .auth = E2B_AUTH_VIEWER },
    { "GET", "/templates/*/builds", e2b_build_list },
    { "GET", "/templates", e2b_template_list_all, .auth = E2B_AUTH_VIEWER },
    { "GET", "/v2/templates", e2b_template_list, .auth = E2B_AUTH_VIEWER },
    { "GET", "/v2/templates/*", e2b_template_get, .auth = E2B_AUTH_VIEWER },
    { "PATCH", "/v2/templates/*", e2b_template_publish, E2B_BODY_JSON },
    { "DELETE", "/templates/*", e2b_template_delete },

    { "POST", "/secrets", e2b_secret_create, E2B_BODY_JSON, E2B_AUTH_ADMIN },
    { "GET", "/secrets", e2b_secret_list, .auth = E2B_AUTH_VIEWER },
    { "GET", "/secrets/*", e2b_secret_get, .auth = E2B_AUTH_VIEWER },
    { "POST", "/secrets/*", e2b_secret_update, E2B_BODY_JSON, E2B_AUTH_ADMIN },
    { "DELETE", "/secrets/*", e2b_secret_delete, .auth = E2B_AUTH_ADMIN },

    { "*", "/templates+", refuse_other, .auth = E2B_AUTH_OPEN },
    { "*", "/v2/templates+", refuse_other, .auth = E2B_AUTH_OPEN },
    { "*", "/v3/templates+", refuse_other, .auth = E2B_AUTH_OPEN },
    { "*", "/default-templates", refuse_other, .auth = E2B_AUTH_OPEN },
    { "*", "/volumes+", refuse_volumes, .auth = E2B_AUTH_OPEN },
    { "*", "/volumecontent+", refuse_volumes, .auth = E2B_AUTH_OPEN },
    { "*", "/teams+", refuse_teams, .auth = E2B_AUTH_OPEN },
    { "*", "/sandboxes+", refuse_other, .auth = E2B_AUTH_OPEN },
    { "*", "/v2/sandboxes+", refuse_other, .auth = E2B_AUTH_OPEN },
    { 0 },
};

const struct e2b_route e2b_envd_routes[] = {
    { "GET", "/health", envd_health, .auth = E2B_AUTH_OPEN },
    { "GET", "/files", envd_download },
    { "POST", "/files", envd_upload },

    { "POST", "/process.Process/Start", envd_process_start, E2B_BODY_FRAME },
    { "POST", "/process.Process/Connect", envd_process_connect, E2B_BODY_FRAME },
    { "POST", "/process.Process/List", envd_process_list, E2B_BODY_JSON },
    { "POST", "/process.Process/SendSignal", envd_process_signal, E2B_BODY_JSON },
    { "POST", "/process.Process/Update", envd_process_resize, E2B_BODY_JSON },
    { "POST", "/process.Process/SendInput", envd_input_send, E2B_BODY_JSON },
    { "POST", "/process.Process/StreamInput", envd_input_stream },
    { "POST", "/process.Process/CloseStdin", envd_input_close, E2B_BODY_JSON },

    { "POST", "/filesystem.Filesystem/Stat", envd_file_stat, E2B_BODY_JSON },
    { "POST", "/filesystem.Filesystem/ListDir", envd_file_list, E2B_BODY_JSON },
    { "POST", "/filesystem.Filesystem/MakeDir", envd_file_mkdir, E2B_BODY_JSON },
    { "POST", "/filesystem.Filesystem/Move", envd_file_move, E2B_BODY_JSON },
    { "POST", "/filesystem.Filesystem/Remove", envd_file_remove, E2B_BODY_JSON },
    { "POST", "/filesystem.Filesystem/WatchDir", envd_watch_stream, E2B_BODY_FRAME },
    { "POST", "/filesystem.Filesystem/CreateWatcher", envd_watcher_create, E2B_BODY_JSON },
    { "POST", "/filesystem.Filesystem/GetWatcherEvents", envd_watcher_poll, E2B_BODY_JSON },
    { "POST", "/filesystem.Filesystem/RemoveWatcher", envd_watcher_remove, E2B_BODY_JSON },
    { 0 },
};
