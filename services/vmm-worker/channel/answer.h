/* Carries the end of a relayed call back to whoever asked on the bus. */
#pragma once

#include "services/vmm-worker/channel/channel.h"

/* A channel_call's `done`. Its context is a struct bus_caller from malloc, which this frees. */
void answer_bus_caller(void *context, struct span message, struct span data, const struct error *failure);
