#include "cli/command.h"

#include "cli/verbs/verbs.h"

#include <stddef.h>

#define COMMANDS(...) ((const struct command *const[]){ __VA_ARGS__, NULL })

const struct command_option option_json = { .name = "json", .help = "Print JSON" };
const struct command_option option_quiet = { .name = "quiet", .letter = 'q', .help = "Print only IDs" };

const struct command_group command_groups[] = {
    { "Commands in sandboxes", COMMANDS(&command_run, &command_exec, &command_shell, &command_ps, &command_logs) },
    { "Files and ports", COMMANDS(&command_cp, &command_port) },
    { "Sandboxes",
      COMMANDS(&command_create, &command_ls, &command_inspect, &command_stats, &command_pause, &command_suspend,
               &command_wake, &command_stop, &command_start, &command_kill, &command_rm, &command_console) },
    { "Snapshots and forks",
      COMMANDS(&command_snapshot_create, &command_snapshot_ls, &command_snapshot_rm, &command_snapshot_auto,
               &command_snapshot_cat, &command_diff, &command_rollback, &command_fork, &command_tree) },
    { "Agents", COMMANDS(&command_mcp) },
    { "Templates",
      COMMANDS(&command_template_build, &command_template_ls, &command_template_tag, &command_template_rm) },
    { "Network", COMMANDS(&command_policy_show, &command_policy_set, &command_secret_set, &command_secret_ls,
                          &command_secret_rm, &command_audit_show, &command_audit_verify, &command_audit_export) },
    { "Tenants and keys",
      COMMANDS(&command_key_create, &command_key_ls, &command_key_revoke, &command_usage, &command_trace,
               &command_tenant_create, &command_tenant_set, &command_tenant_ls, &command_tenant_show,
               &command_tenant_suspend, &command_tenant_resume, &command_tenant_erase) },
    { "A pool",
      COMMANDS(&command_pool_init, &command_pool_invite, &command_pool_ls, &command_pool_revoke, &command_pool_root,
               &command_pool_backup, &command_pool_restore, &command_pool_rotate_master, &command_api_key) },
    { "Hosts of a pool", COMMANDS(&command_host_join, &command_host_ls, &command_host_cordon, &command_host_uncordon,
                                  &command_host_drain, &command_host_rm, &command_host_rebuild) },
    { "Encryption", COMMANDS(&command_encryption_show, &command_encryption_set, &command_encryption_rotate,
                             &command_encryption_withdraw, &command_encryption_restore) },
    { "This host", COMMANDS(&command_up, &command_down, &command_env, &command_status, &command_doctor) },
    { "Help", COMMANDS(&command_completion, &command_manual) },
    { 0 },
};
