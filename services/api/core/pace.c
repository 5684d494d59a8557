#include "services/api/core/pace.h"

#include "lib/cleanup.h"

#include <sched.h>
#include <string.h>
#include <sys/param.h>

/* What a plain request costs, in all the services together. */
#define REQUEST_CPU_US 400
/* A long stream has spread its cost already. */
#define CHARGED_CPU_MAX_US 50000
#define ADMISSION_MAX_US 200000
#define BURST_US 1000000
/* Many transfers that end together must not shut their tenant out. */
#define DEBT_MAX_US 1000000
/* A tenant counts as present for this long after a request. */
#define PRESENCE_US 10000000

static struct {
    pthread_mutex_t lock; /* For all here, and for every pace. */
    uint64_t cpu_percent; /* Of one CPU. */
    uint64_t cpu_count;
    struct tenant_id last; /* Who made the last request. */
    uint64_t last_present_until_us, other_present_until_us;
} pacer = { PTHREAD_MUTEX_INITIALIZER };

void pace_start(uint64_t cpu_percent)
{
    cpu_set_t cpus;
    bool is_known = sched_getaffinity(0, sizeof(cpus), &cpus) == 0;
    pacer.cpu_count = (uint64_t)(is_known ? CPU_COUNT(&cpus) : CPU_SETSIZE);
    pacer.cpu_percent = cpu_percent * pacer.cpu_count;
}

static bool must_share(struct tenant_id tenant, uint64_t now_us)
{
    bool is_last = strcmp(tenant.text, pacer.last.text) == 0;
    return pacer.cpu_percent > 0 && now_us < (is_last ? pacer.other_present_until_us : pacer.last_present_until_us);
}

static void note_presence(struct tenant_id tenant, uint64_t now_us)
{
    if (strcmp(tenant.text, pacer.last.text) != 0)
        pacer.other_present_until_us = pacer.last_present_until_us;
    pacer.last = tenant;
    pacer.last_present_until_us = now_us + PRESENCE_US;
}

static uint64_t time_to_earn_us(uint64_t cpu_us)
{
    return cpu_us * 100 / pacer.cpu_percent;
}

static uint64_t wait_for_turn_ms(struct pace *pace, uint64_t now_us)
{
    pace->next_turn_us = MAX(pace->next_turn_us, now_us);
    uint64_t ahead_us = pace->next_turn_us - now_us;
    return ahead_us > BURST_US ? (ahead_us - BURST_US) / 1000 : 0;
}

bool pace_book(struct pace *pace, struct tenant_id tenant, uint64_t admission_us, struct deadline *turn)
{
    uint64_t now_us = clock_monotonic_us();
    LOCK_SCOPE(&pacer.lock);
    note_presence(tenant, now_us);
    *turn = (struct deadline){ 0 };
    if (!must_share(tenant, now_us))
        return true;

    uint64_t wait_ms = wait_for_turn_ms(pace, now_us);
    if (wait_ms > PACE_WAIT_MAX_MS)
        return false;
    *turn = deadline_in(wait_ms);
    pace->next_turn_us += MAX(time_to_earn_us(REQUEST_CPU_US), MIN(admission_us, ADMISSION_MAX_US) / pacer.cpu_count);
    return true;
}

uint64_t pace_book_more(struct pace *pace, struct tenant_id tenant, uint64_t cpu_us)
{
    uint64_t now_us = clock_monotonic_us();
    LOCK_SCOPE(&pacer.lock);
    if (!must_share(tenant, now_us))
        return 0;
    uint64_t wait_ms = wait_for_turn_ms(pace, now_us);
    pace->next_turn_us += time_to_earn_us(MIN(cpu_us, CHARGED_CPU_MAX_US));
    return MIN(wait_ms, PACE_WAIT_MAX_MS);
}

void pace_settle(struct pace *pace, struct tenant_id tenant, uint64_t cpu_us)
{
    if (cpu_us <= REQUEST_CPU_US)
        return;
    LOCK_SCOPE(&pacer.lock);
    uint64_t now_us = clock_monotonic_us();
    if (!must_share(tenant, now_us))
        return;
    uint64_t charged_us = pace->next_turn_us + time_to_earn_us(MIN(cpu_us, CHARGED_CPU_MAX_US) - REQUEST_CPU_US);
    pace->next_turn_us = MAX(pace->next_turn_us, MIN(charged_us, now_us + BURST_US + DEBT_MAX_US));
}
