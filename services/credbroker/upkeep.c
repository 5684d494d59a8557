#include "services/credbroker/upkeep.h"

#include "lib/log.h"
#include "services/credbroker/copies.h"
#include "services/credbroker/lineage.h"

#define HEAL_ATTEMPTS 10
#define HEAL_PAUSE_MS 1000
#define COLLECTION_GAP_MS ((uint64_t)10 * 60 * 1000)

/* Copies come first: a broker mends any other record as it reads it, but other services read those themselves.
 * Catching up first tells of what was collected meanwhile. */
static void heal(void *store)
{
    struct error err = { 0 };
    for (int attempt = 0; attempt < HEAL_ATTEMPTS; attempt++) {
        if (copies_publish(store, &err) == 0 && store_catch_up(store, &err) == 0 && store_heal(store, "", &err) == 0)
            return;
        deadline_sleep(deadline_in(HEAL_PAUSE_MS));
    }
    log_warn("cannot compare KV with the database: %s", err.message);
}

static void heal_later(void *context)
{
    struct upkeep *upkeep = context;
    /* A full queue means that one is due already. */
    workqueue_submit(upkeep->healer, heal, upkeep->store);
}

int upkeep_start(struct upkeep *upkeep, struct store *store, struct error *err)
{
    upkeep->store = store;
    upkeep->healer = workqueue_new(1, 1);
    upkeep->collector = workqueue_new(1, 1);
    if (!upkeep->healer || !upkeep->collector)
        return error_no_memory(err);
    bus_on_reconnect(store->bus, heal_later, upkeep);
    heal_later(upkeep);
    return 0;
}

static void collect(void *store)
{
    struct error err = { 0 };
    if (lineage_collect(store, clock_unix_ms(), &err) < 0)
        log_warn("cannot collect the grants of deleted sandboxes: %s", err.message);
}

void upkeep_note_deletion(struct upkeep *upkeep)
{
    uint64_t now_ms = clock_monotonic_ms();
    uint64_t due_ms = upkeep->next_collection_ms;
    if (now_ms >= due_ms &&
        atomic_compare_exchange_strong(&upkeep->next_collection_ms, &due_ms, now_ms + COLLECTION_GAP_MS))
        workqueue_submit(upkeep->collector, collect, upkeep->store);
}
