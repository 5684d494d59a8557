/* The JSON that creates or changes a sandbox. What comes out points into the JSON and the arena. */
#pragma once

#include "lib/error.h"
#include "proto/worker.pb-c.h"
#include "services/api/json/arena.h"

#include <jansson.h>

#define SANDBOX_VCPU_MAX 32
#define SANDBOX_MEMORY_MIN_MIB 128

/* Neither reads the network policy. This leaves the target, the operation and the wait empty. */
int sandbox_spec_parse(const json_t *body, struct arena *arena, Bus__CreateRequest *out, struct error *err);
int sandbox_spec_parse_update(const json_t *body, struct arena *arena, Bus__Update *out, struct error *err);

/* NAME, NAME:TAG or NAME@DIGEST, which the field of that name gave. */
int sandbox_spec_template(const char *given, const char *field, struct arena *arena, Bus__CreateRequest *create,
                          struct error *err);

/* The field `resources`. Gives NULL if no size is named. */
int sandbox_spec_resources(const json_t *body, struct arena *arena, Bus__Resources **out, struct error *err);

/* The field `metadata`. */
int sandbox_spec_metadata(const json_t *body, struct arena *arena, size_t *count, Bus__MetadataEntry ***out,
                          struct error *err);

/* A duration in whole seconds. `out` stays as it was if the field is absent. */
int sandbox_spec_idle_timeout(const json_t *body, const char *name, uint64_t *out_ms, struct error *err);

/* Refuses a size above `largest`, in which 0 is no limit. `wanted` may be NULL. */
int sandbox_spec_check_size(const Bus__Resources *wanted, const Bus__Resources *largest, struct error *err);
int sandbox_spec_check_same(const Bus__Resources *wanted, const Bus__Resources *of_snapshot, struct error *err);

/* `base` for the names that stand for it. */
const char *template_real_name(const char *name);
