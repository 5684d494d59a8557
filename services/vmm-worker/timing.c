#include "services/vmm-worker/timing.h"

#include "lib/deadline.h"
#include "lib/metrics.h"

static struct metric steps = {
    "berth_step_seconds", METRIC_HISTOGRAM, "The steps of operations, and of recording them.", { "step" }
};

double timing_note_ms(const char *step, uint64_t started_us)
{
    double took_ms = (double)(clock_monotonic_us() - started_us) / 1000;
    metric_observe(&steps, step, NULL, took_ms / 1000);
    return took_ms;
}
