/* The JSON that creates a sandbox, but for its template and its egress. Results point into the JSON and the arena. */
#pragma once

#include "lib/error.h"
#include "proto/worker.pb-c.h"
#include "services/api/json/arena.h"

#include <jansson.h>

/* What E2B's newer routes take when no timeout is named, and what its older ones do. */
#define E2B_TIMEOUT_S 300
#define E2B_BRIEF_TIMEOUT_S 15

/* Fills in the variables, metadata, size, lifetime and ingress. */
int e2b_create_spec_parse(const json_t *body, uint64_t default_timeout_s, struct arena *arena, Bus__CreateRequest *out,
                          struct error *err);

/* Its parts, which other requests have too. A timeout is never 0, and a retention is 0 for none. */
int e2b_spec_timeout(const json_t *body, uint64_t default_s, uint64_t *out_ms, struct error *err);
int e2b_spec_retention(const json_t *body, uint64_t *out_ms, struct error *err);
int e2b_spec_size(const json_t *body, Bus__Resources *out, struct error *err);
