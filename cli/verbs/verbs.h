/* Every verb. command.c puts them in order. */
#pragma once

#include "cli/command.h"

extern const struct command command_up, command_down, command_env, command_status, command_doctor;
extern const struct command command_api_key;
extern const struct command command_host_ls, command_host_cordon, command_host_uncordon, command_host_drain,
    command_host_rm, command_host_rebuild, command_host_join;
extern const struct command command_pool_init, command_pool_invite, command_pool_ls, command_pool_revoke,
    command_pool_root;
extern const struct command command_pool_backup, command_pool_restore, command_pool_rotate_master;
extern const struct command command_tenant_create, command_tenant_set, command_tenant_ls, command_tenant_show,
    command_tenant_suspend, command_tenant_resume, command_tenant_erase;
extern const struct command command_key_create, command_key_ls, command_key_revoke, command_usage, command_trace;
extern const struct command command_run, command_exec, command_shell, command_ps, command_logs;
extern const struct command command_cp, command_port, command_mcp;
extern const struct command command_create, command_ls, command_inspect, command_stats, command_console;
extern const struct command command_pause, command_suspend, command_wake, command_stop, command_start, command_kill,
    command_rm;
extern const struct command command_snapshot_create, command_snapshot_ls, command_snapshot_rm, command_snapshot_auto;
extern const struct command command_diff, command_snapshot_cat;
extern const struct command command_rollback, command_fork, command_tree;
extern const struct command command_template_build, command_template_ls, command_template_tag, command_template_rm;
extern const struct command command_policy_show, command_policy_set;
extern const struct command command_secret_set, command_secret_ls, command_secret_rm;
extern const struct command command_encryption_show, command_encryption_set, command_encryption_rotate,
    command_encryption_withdraw, command_encryption_restore;
extern const struct command command_audit_show, command_audit_verify, command_audit_export;
extern const struct command command_completion, command_manual;
