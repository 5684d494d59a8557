/* The options that describe a new sandbox or a command, and the API's requests that are made of them. */
#pragma once

#include "cli/arguments.h"
#include "cli/network/policy.h"

#include <jansson.h>

extern const struct command_option option_name, option_template, option_snapshot, option_cpus, option_memory,
    option_disk, option_label, option_host_label, option_idle_timeout;
extern const struct command_option option_env, option_workdir, option_user, option_timeout;

#define SANDBOX_OPTIONS                                                                                                \
    &option_name, &option_template, &option_snapshot, &option_cpus, &option_memory, &option_disk, &option_label,       \
        &option_host_label, &option_idle_timeout, POLICY_OPTIONS

/* From SANDBOX_OPTIONS and --env, but for --snapshot, which must be looked up. */
int request_for_sandbox(const struct arguments *args, json_t **out, struct error *err);

/* Unless the request has an idle timeout, has the sandbox deleted once it has been idle for this long. */
int request_make_temporary(json_t *request, const char *idle_timeout, struct error *err);

/* From --env, --workdir, --user and --timeout. `argv` ends with NULL. */
int request_for_command(const struct arguments *args, const char *const *argv, json_t **out, struct error *err);

/* Each KEY=VALUE that was given for the option, as an object. A bare KEY is an empty label, or our own variable. */
int request_pairs(const struct arguments *args, const struct command_option *option, json_t **out, struct error *err);
