/* The routes that look into snapshots: what has changed, and a file as it was. */
#pragma once

#include "lib/helper_link.h"
#include "services/api/native/request.h"

/* The worker may wait for its disks, for a helper VM and for that to boot, before the work begins. */
#define DELTAS_CALL_MS (4 * HELPER_WAIT_MS + COMPARISON_MAX_MS)

int handle_diff(struct request *request, struct error *err);
int handle_snapshot_file(struct request *request, struct error *err);
