/* nats-server does not sync each write, so a crash of its host can lose records that it had acknowledged. */
#pragma once

#include "services/vmm-worker/worker.h"

/* Compares KV with the database, in the background, and queues what differs. It does not block. */
void republish_start(struct worker *worker);

/* The same, at once. The outbox may still hold the result. */
int republish_now(struct worker *worker, struct error *err);
