/* Never-used machines of one template and size: restored, networked, rehearsed and connected. */
#pragma once

#include "services/vmm-worker/machine/internal.h"

/* NULL without memory. It stays empty until it is started. */
struct warm_pool *warm_pool_new(struct machines *machines, const struct root_image *root, struct machine_size size);

int warm_pool_start(struct warm_pool *pool, struct error *err);

/* A machine whose connection is now in `channel`, or NULL if none is ready for that template and size. */
struct machine *warm_pool_claim(struct warm_pool *pool, const struct root_image *root, struct machine_size size,
                                struct channel *channel);

size_t warm_pool_count(struct warm_pool *pool, const struct root_image *root, struct machine_size size);

/* Destroys its machines and stops refilling, for good. */
void warm_pool_drain(struct warm_pool *pool);
