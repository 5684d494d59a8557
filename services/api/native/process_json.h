/* What a guest says of its processes, as clients see it. All of it is hostile, and is made safe here. */
#pragma once

#include "lib/error.h"
#include "proto/guest.pb-c.h"

#include <jansson.h>

int process_to_json(const Guest__Process *process, json_t **out, struct error *err);

/* {exit_code, STATUS_NAME, signal?, limit_hit?}, or NULL without memory. A NULL exit is an unknown one. */
json_t *exit_to_json(const Guest__Exit *exit, const char *status_name);

/* Puts words for clients on the guest's "unknown stream", and returns `code`. */
int process_explain(struct error *err, int code, const char *process_id);
