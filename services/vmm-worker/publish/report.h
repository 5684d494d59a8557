/* Keeps this host's record in the hosts bucket up to date, from a thread of its own. */
#pragma once

#include "services/vmm-worker/worker.h"

int report_start(struct worker *worker, struct report **out, struct error *err);

/* Writes it soon: a burst of changes makes one write. It does not block. */
void report_changed(struct report *report);

/* Writes it now, and waits for that until the deadline. Returns whether it is written. */
bool report_flush(struct report *report, struct deadline deadline);
