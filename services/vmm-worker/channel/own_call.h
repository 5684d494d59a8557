/* What ask.c needs of channel.c. */
#pragma once

#include "services/vmm-worker/channel/channel.h"

/* As channel_relay(), but the call passes the gate and fails with the connection. */
int channel_queue_own(struct channel *channel, const struct channel_call *call, struct error *err);
