/* Errors as E2B's clients expect them. Each SDK picks its exception by the status or the code. */
#pragma once

#include "services/api/e2b/request.h"

/* The 501 for a part of E2B that Berth does not have. */
int e2b_refuse_unsupported(struct error *err, const char *what);

/* The 502 for a port on which nothing listens. */
int e2b_refuse_closed_port(struct error *err);

/* Gives the error a Connect code of the handler's choice, and returns `code`. */
int e2b_failure_set_code(struct error *err, int code, const char *connect_code);

/* For the result of a guest's call: keeps an unknown process or watcher from being taken for an unknown sandbox. */
int e2b_failure_explain(struct error *err, int code);

/* {code, message} with Connect's code. */
json_t *e2b_failure_to_connect_json(const struct error *err);

/* For the control plane, and for what is addressed to a sandbox. */
int e2b_failure_reply_control(struct e2b_request *request, const struct error *cause, struct error *err);
int e2b_failure_reply_sandbox(struct e2b_request *request, const struct error *cause, struct error *err);
