/* A sandbox's record as E2B describes it. The JSON is NULL without memory. */
#pragma once

#include "services/api/e2b/request.h"

/* Paused is whatever has no VM and can be started again. A VM that is only frozen runs, since any use thaws it. */
enum e2b_state { E2B_RUNNING, E2B_PAUSED, E2B_GONE };

enum e2b_state e2b_state_of(const Bus__Sandbox *sandbox);

/* Of the first two, by their numbers. It ends with NULL. */
extern const char *const e2b_state_names[];

struct e2b_template_id {
    char text[256];
};

/* The template's name, or the ID of the snapshot that it was made from. */
struct e2b_template_id e2b_template_id_of(const Bus__Sandbox *sandbox);

/* What create, connect and fork give: how to reach it, with its tokens. */
json_t *e2b_sandbox_to_json(const struct e2b_request *request, const Bus__Sandbox *sandbox);

/* An item of the list. It has no token. */
json_t *e2b_listed_to_json(const Bus__Sandbox *sandbox);

/* All of both, and its lifecycle. */
json_t *e2b_detail_to_json(const struct e2b_request *request, const Bus__Sandbox *sandbox);
