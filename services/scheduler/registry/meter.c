/* Usage. A tenant's hour is one record, with an entry for each host that has counted some of it. */
#include "lib/account.h"
#include "lib/cleanup.h"
#include "proto/registry.pb-c.h"
#include "services/scheduler/registry/registry.h"

#include <string.h>
#include <sys/param.h>

/* So that no host can make the record too large for the others to write. */
#define LEDGERS_OF_HOST_MAX 8

static void usage_raise(Bus__Usage *usage, const Bus__Usage *floor)
{
    usage->vcpu_ms = MAX(usage->vcpu_ms, floor->vcpu_ms);
    usage->memory_mib_ms = MAX(usage->memory_mib_ms, floor->memory_mib_ms);
    usage->storage_mib_ms = MAX(usage->storage_mib_ms, floor->storage_mib_ms);
    usage->sent_bytes = MAX(usage->sent_bytes, floor->sent_bytes);
}

static int row_merge(struct bus *bus, Bus__UsageHour__Entry own, const Bus__MeterRequest__Row *row, struct error *err)
{
    struct subject key = usage_key_of(row->tenant, row->hour);
    CLEANUP(message_freep) Bus__UsageHour *last = NULL;
    uint64_t revision = 0;
    int r = bucket_get(bus, BUCKET_USAGE, key.text, &bus__usage_hour__descriptor, &last, &revision, err);
    if (r < 0 && r != -ENOENT)
        return r;
    size_t count = last ? last->n_entries : 0;
    CLEANUP(freep) Bus__UsageHour__Entry **entries = calloc(count + 1, sizeof(void *));
    if (!entries)
        return error_no_memory(err);

    Bus__Usage usage = BUS__USAGE__INIT;
    usage_raise(&usage, row->usage);
    own.usage = &usage;
    Bus__UsageHour next = BUS__USAGE_HOUR__INIT;
    next.format = RECORD_FORMAT;
    next.entries = entries;
    entries[next.n_entries++] = &own;
    size_t ledger_count = 1;
    for (size_t i = 0; i < count; i++) {
        Bus__UsageHour__Entry *entry = last->entries[i];
        bool is_hosts = strcmp(entry->host, own.host) == 0;
        if (is_hosts && entry->ledger == own.ledger && entry->usage) {
            usage_raise(&usage, entry->usage);
        } else {
            entries[next.n_entries++] = entry;
            ledger_count += is_hosts;
        }
    }
    return ledger_count > LEDGERS_OF_HOST_MAX ? 0 : bucket_swap(bus, BUCKET_USAGE, key.text, &next.base, revision, err);
}

int handle_meter(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    const struct registry *registry = context;
    const Bus__MeterRequest *request = message;
    if (!name_is_valid(caller->host))
        return error_refuse(err, ERROR_INVALID, "the request names no host");
    Bus__UsageHour__Entry own = BUS__USAGE_HOUR__ENTRY__INIT;
    own.host = caller->host;
    own.ledger = request->ledger;

    int r = 0;
    for (size_t i = 0; r == 0 && i < request->n_rows; i++) {
        const Bus__MeterRequest__Row *row = request->rows[i];
        if (!row->usage || tenant_id_parse(row->tenant, &(struct tenant_id){ "" }) < 0)
            continue;
        unsigned races = 0;
        do
            r = row_merge(registry->bus, own, row, err);
        while (bucket_lost_race(&r, &races, err));
    }
    if (r == 0)
        bus_reply(caller, NULL);
    return r;
}
