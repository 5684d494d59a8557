/* A timer for something that the host must keep renewing. Time in which the host could not have done so, because
 * the link was down or the VM paused, is not held against it. */
#pragma once

#include "guest/core/loop.h"

/* Fill in `expired`. */
struct lapse {
    void (*expired)(struct lapse *lapse);
    struct alarm alarm;
    uint64_t steady_min_ms; /* For how long the link must have been up. */
    bool is_overdue;
};

void lapse_renew(struct lapse *lapse, uint64_t duration_ms);
void lapse_cancel(struct lapse *lapse);
bool lapse_is_running(const struct lapse *lapse);
