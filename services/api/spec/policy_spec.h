/* A network policy's JSON as a Bus__Policy, which points into the JSON and the arena. */
#pragma once

#include "lib/error.h"
#include "proto/policy.pb-c.h"
#include "services/api/json/arena.h"

#include <jansson.h>

#define POLICY_ENTRIES_MAX 256
#define POLICY_GRANTS_MAX 32
#define POLICY_DOCUMENT_MAX_BYTES ((size_t)128 * 1024)

/* `profile` is not read. The grants are still to be bound: see grants_bind(). */
int policy_spec_parse(const json_t *document, struct arena *arena, Bus__Policy *out, struct error *err);

/* The part of it that reads `credentials` and `network_credential_rules`. */
int policy_spec_grants(const json_t *document, struct arena *arena, Bus__Policy *policy, struct error *err);
