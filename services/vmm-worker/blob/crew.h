/* A few threads that share one job, so that hashing, compressing and waiting for the store overlap. */
#pragma once

#include "lib/error.h"

/* Does one piece of the job. Returns 1, or 0 when none is left, or a negative errno. */
typedef int crew_step_fn(void *context, struct error *err);

/* Calls `step` on several threads, this one too, until none has more to do or one fails. */
int crew_run(crew_step_fn *step, void *context, struct error *err);
