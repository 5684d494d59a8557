/* The sandboxes of this host, by ID. It holds a reference to each. */
#pragma once

#include "services/vmm-worker/lifecycle/sandbox.h"

struct registry;

/* NULL without memory. */
struct registry *registry_new(bool is_in_pool);

/* The ID must be new. Returns 0 or -ENOMEM. */
int registry_add(struct registry *registry, struct sandbox *sandbox);
void registry_remove(struct registry *registry, struct sandbox *sandbox);

/* A new reference, or NULL. */
struct sandbox *registry_find(struct registry *registry, const char *id);
struct sandbox *registry_find_slot(struct registry *registry, unsigned slot);

/* The sandbox that a request names: ERROR_NOT_FOUND also for another tenant's, ERROR_MOVED for another generation,
 * for one that is away and, in a pool, for one that is not here. */
int registry_find_target(struct registry *registry, const Bus__Target *target, struct sandbox **out, struct error *err);

/* Visits with no lock held, so `visit` may block. Sandboxes added or removed meanwhile may be missed. */
void registry_visit(struct registry *registry, void (*visit)(struct sandbox *sandbox, void *context), void *context);
