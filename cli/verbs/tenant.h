/* What the verbs for tenants, keys, usage and audit share. */
#pragma once

#include "cli/arguments.h"
#include "cli/client/call.h"

extern const struct command_option option_tenant, option_from, option_to;

/* Adds each of the options that was given to the query, under its own name with _ for -. The list ends with NULL. */
int api_path_add_options(struct api_path *path, const struct arguments *args,
                         const struct command_option *const *options, struct error *err);

/* Opens a client for one call. */
int call_once(const char *method, const struct api_path *path, const json_t *body, json_t **reply, struct error *err);

/* Says so if the reply lacks some hosts' part. Returns the exit code. */
int report_unreached(const json_t *reply);
