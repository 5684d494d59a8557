#include "services/vmm-worker/lifecycle/steps.h"

#include "lib/log.h"
#include "services/vmm-worker/timing.h"

#define FULL_DISK_RETRY_MS 1000

int steps_run(struct job *job, const struct step *const *steps, struct error *err)
{
    const char *id = job->sandbox->id.text;
    uint64_t timeout_ms = job->sandbox->worker->settings->step_timeout_ms;
    for (; *steps; steps++) {
        const struct step *step = *steps;
        struct error failure = { 0 };
        uint64_t started_us = clock_monotonic_us();
        int r = step->run(job, deadline_in(step->asks_guest ? timeout_ms / 4 : timeout_ms), &failure);
        double took_ms = timing_note_ms(step->name, started_us);
        log_debug("%s: %s took %.1f ms", id, step->name, took_ms);
        if (r < 0 && !step->is_optional) {
            *err = failure;
            return r;
        }
        if (r < 0)
            log_warn("%s: going on without %s: %s", id, step->name, failure.message);
    }
    return 0;
}

bool step_outwait_full_disk(int result, struct deadline deadline)
{
    if (result != -ENOSPC || deadline_passed(deadline))
        return false;
    deadline_sleep(deadline_in(FULL_DISK_RETRY_MS));
    return true;
}
