#include "guest/link/lapse.h"

#include "guest/link/uplink.h"
#include "lib/guest_link.h"

#include <sys/param.h>

/* Under some VMMs the clock runs through a pause, so every alarm is due on resuming. This is the time for the
 * worker's refresh to arrive and show that there was one. */
#define SECOND_LOOK_MS 2000

static void on_alarm(struct alarm *alarm)
{
    struct lapse *lapse = OWNER_OF(alarm, struct lapse, alarm);
    uint64_t steady_ms = uplink_steady_ms();
    if (steady_ms < lapse->steady_min_ms) {
        lapse->is_overdue = false;
        alarm_set(alarm, lapse->steady_min_ms - steady_ms);
    } else if (!lapse->is_overdue) {
        lapse->is_overdue = true;
        alarm_set(alarm, SECOND_LOOK_MS);
    } else {
        lapse->expired(lapse);
    }
}

void lapse_renew(struct lapse *lapse, uint64_t duration_ms)
{
    lapse->is_overdue = false;
    lapse->steady_min_ms = MIN(duration_ms, GUEST_HOLD_MS);
    lapse->alarm.due = on_alarm;
    alarm_set(&lapse->alarm, duration_ms);
}

void lapse_cancel(struct lapse *lapse)
{
    alarm_cancel(&lapse->alarm);
}

bool lapse_is_running(const struct lapse *lapse)
{
    return lapse->alarm.is_set;
}
