/* What the API and the scheduler agree on about moves, beside proto/scheduler.proto. */
#pragma once

#define SUBJECT_FAILOVER "failover"

/* So that the reply fits in one message, though each may have a reason. */
#define FORECAST_SANDBOXES_MAX 2000
