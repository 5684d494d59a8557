/* Exposures: which of a sandbox's ports are served, and to whom. They are part of the sandbox's record. */
#pragma once

#include "proto/records.pb-c.h"
#include "services/api/core/core.h"

/* NULL if the port has never been opened or closed. */
const Bus__Exposure *exposure_find(const Bus__Sandbox *sandbox, uint32_t port);

/* Gives the sandbox's record with the change in force. */
int exposure_set(struct sandbox_ref *sandbox, Bus__Exposure *wanted, Bus__Sandbox **out, struct error *err);

/* Finds the sandbox if the port is open to the bearer of the key, which may be NULL. Whoever is not its tenant learns
 * nothing else of it: the refusal is ERROR_UNAUTHORIZED without a valid key, and ERROR_NOT_FOUND with one. */
int exposure_admit(struct core *core, struct sandbox_id id, uint32_t port, const char *key, struct sandbox_ref *out,
                   struct error *err);
