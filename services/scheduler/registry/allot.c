/* Quotas. All that a tenant holds is in one record, with an entry for each host, so one compare-and-swap decides. */
#include "lib/account.h"
#include "lib/cleanup.h"
#include "proto/registry.pb-c.h"
#include "services/scheduler/registry/registry.h"

#include <inttypes.h>
#include <string.h>

/* A serial that is lower by more than this comes from a clock that was set back, not from a late duplicate. */
#define LATENESS_MAX_US UINT64_C(60000000)
#define AMOUNT_MAX (UINT64_C(1) << 48)

/* The first amount that `more` takes past the quota, or AMOUNT_COUNT. */
static size_t excess_find(const Bus__Allotments *all, const Bus__Amounts *quota, const Bus__Amounts *more,
                          uint64_t *total)
{
    for (size_t i = 0; i < AMOUNT_COUNT; i++) {
        *total = 0;
        for (size_t j = 0; j < all->n_entries; j++)
            *total += amount_get(all->entries[j]->held, i);
        if (amount_get(more, i) > 0 && amount_get(quota, i) > 0 && *total > amount_get(quota, i))
            return i;
    }
    return AMOUNT_COUNT;
}

/* A lost host's sandboxes are counted where they come back. If the host does instead, it reports again. */
static int lost_hosts_drop(struct bus *bus, Bus__Allotments *all, const char *asker, struct error *err)
{
    for (size_t i = all->n_entries; i-- > 0;) {
        const Bus__Allotments__Entry *entry = all->entries[i];
        if (amounts_are_zero(entry->held) || strcmp(entry->host, asker) == 0)
            continue;
        CLEANUP(message_freep) Bus__Host *host = NULL;
        int r = bucket_get(bus, BUCKET_HOSTS, entry->host, &bus__host__descriptor, &host, NULL, err);
        if (r < 0 && r != -ENOENT)
            return r;
        if (!host || host->is_lost)
            all->entries[i] = all->entries[--all->n_entries];
    }
    return 0;
}

static int quota_check(struct bus *bus, Bus__Allotments *all, const char *host, const Bus__Amounts *quota,
                       const Bus__Amounts *more, struct error *err)
{
    uint64_t total = 0;
    if (excess_find(all, quota, more, &total) == AMOUNT_COUNT)
        return 0;
    int r = lost_hosts_drop(bus, all, host, err);
    size_t excess = excess_find(all, quota, more, &total);
    if (r < 0 || excess == AMOUNT_COUNT)
        return r;
    r = error_refuse(err, ERROR_QUOTA,
                     "the tenant's quota of %s is %" PRIu64 ": it has %" PRIu64 ", and this needs %" PRIu64 " more",
                     amount_names[excess], amount_get(quota, excess), total - amount_get(more, excess),
                     amount_get(more, excess));
    error_add_detail(err, "quota", amount_names[excess]);
    return r;
}

static int allot_once(struct bus *bus, const char *host, const Bus__AllotRequest *request, const Bus__Amounts *quota,
                      struct error *err)
{
    CLEANUP(message_freep) Bus__Allotments *last = NULL;
    uint64_t revision = 0;
    int r = bucket_get(bus, BUCKET_ALLOTMENTS, request->tenant, &bus__allotments__descriptor, &last, &revision, err);
    if (r < 0 && r != -ENOENT)
        return r;
    size_t count = last ? last->n_entries : 0;
    CLEANUP(freep) Bus__Allotments__Entry **entries = calloc(count + 1, sizeof(void *));
    if (!entries)
        return error_no_memory(err);

    Bus__Allotments__Entry own = BUS__ALLOTMENTS__ENTRY__INIT;
    own.host = host;
    own.serial = request->serial;
    own.held = request->held;
    Bus__Allotments next = BUS__ALLOTMENTS__INIT;
    next.format = RECORD_FORMAT;
    next.entries = entries;
    entries[next.n_entries++] = &own;
    for (size_t i = 0; i < count; i++) {
        Bus__Allotments__Entry *entry = last->entries[i];
        if (strcmp(entry->host, host) != 0)
            entries[next.n_entries++] = entry;
        else if (entry->serial == own.serial)
            return 0;
        else if (entry->serial > own.serial && entry->serial - own.serial < LATENESS_MAX_US)
            return error_refuse(err, ERROR_UNAVAILABLE, "the host has reported since; check its clock");
    }
    r = quota_check(bus, &next, host, quota, request->more, err);
    return r < 0 ? r : bucket_swap(bus, BUCKET_ALLOTMENTS, request->tenant, &next.base, revision, err);
}

int handle_allot(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    const struct registry *registry = context;
    const Bus__AllotRequest *request = message;
    bool is_sound = name_is_valid(caller->host);
    for (size_t i = 0; i < AMOUNT_COUNT; i++)
        is_sound &=
            amount_get(request->held, i) < AMOUNT_MAX && amount_get(request->more, i) <= amount_get(request->held, i);
    if (!is_sound)
        return error_refuse(err, ERROR_INVALID, "the request names no host, or has impossible amounts");

    CLEANUP(message_freep) Bus__Account *account = NULL;
    int r = account_read(registry->bus, request->tenant, &account, err);
    if (r < 0 || (!amounts_are_zero(request->more) && (r = account_check_active(account->state, err)) < 0))
        return r;
    unsigned races = 0;
    do
        r = allot_once(registry->bus, caller->host, request, account->quota, err);
    while (bucket_lost_race(&r, &races, err));
    if (r == 0)
        bus_reply(caller, &account->base);
    return r;
}
