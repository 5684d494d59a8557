/* The worker's state, as Prometheus scrapes it. */
#pragma once

#include "services/vmm-worker/worker.h"

void gauges_start(struct worker *worker);
