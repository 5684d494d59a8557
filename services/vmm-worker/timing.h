/* Where an operation's time goes, as the histogram berth_step_seconds. */
#pragma once

#include <stdint.h>

/* A step of the lifecycle table, or of the bookkeeping around one, has just ended. Returns how long it took. */
double timing_note_ms(const char *step, uint64_t started_us);
