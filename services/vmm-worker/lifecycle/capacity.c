#include "services/vmm-worker/lifecycle/capacity.h"

#include "lib/cleanup.h"

#include <inttypes.h>
#include <sys/param.h>

#define MEMORY_MIN_MIB 128
#define REFUSALS_KEPT 4096

struct capacity {
    const struct worker_settings *settings;
    uint64_t total_mib;
    uint32_t cores;
    uint32_t vcpu_max; /* 0 is no limit. */

    pthread_mutex_t lock;
    uint64_t used_mib;
    uint32_t used_vcpu;
    uint32_t live_count;
    uint64_t refusal_count;
    uint64_t refusals[REFUSALS_KEPT];
};

/* An eighth is left to the host, the services and the VMMs themselves. */
static uint64_t host_share_mib(void)
{
    uint64_t host_mib = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) >> 20;
    return host_mib - host_mib / 8;
}

struct capacity *capacity_new(const struct worker_settings *settings)
{
    struct capacity *capacity = calloc(1, sizeof(*capacity));
    if (!capacity)
        return NULL;
    capacity->settings = settings;
    uint64_t real_mib = settings->memory_mib ? settings->memory_mib : host_share_mib();
    capacity->total_mib = real_mib * settings->memory_overcommit_percent / 100;
    capacity->cores = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN);
    if (settings->cpu_overcommit_percent)
        capacity->vcpu_max = (uint32_t)MAX(capacity->cores * settings->cpu_overcommit_percent / 100, 1);
    pthread_mutex_init(&capacity->lock, NULL);
    return capacity;
}

Bus__Resources capacity_fill_size(const struct capacity *capacity, const Bus__Resources *requested)
{
    const struct worker_settings *settings = capacity->settings;
    Bus__Resources size = BUS__RESOURCES__INIT;
    size.vcpu = requested && requested->vcpu ? requested->vcpu : settings->default_vcpu;
    size.memory_mib = requested && requested->memory_mib ? requested->memory_mib : settings->default_memory_mib;
    size.disk_mib = requested && requested->disk_mib ? requested->disk_mib : settings->default_disk_mib;
    return size;
}

int capacity_check_size(const struct capacity *capacity, const Bus__Resources *size, struct error *err)
{
    const struct worker_settings *settings = capacity->settings;
    const struct {
        const char *field;
        uint64_t value, min, max;
    } limits[] = {
        { "resources.vcpu", size->vcpu, 1, settings->max_vcpu },
        { "resources.memory_mib", size->memory_mib, MEMORY_MIN_MIB, settings->max_memory_mib },
        { "resources.disk_mib", size->disk_mib, 1, settings->max_disk_mib },
    };
    for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
        if (limits[i].value >= limits[i].min && limits[i].value <= limits[i].max)
            continue;
        int r = error_refuse(err, ERROR_INVALID, "%s must be from %" PRIu64 " to %" PRIu64 " on this host",
                             limits[i].field, limits[i].min, limits[i].max);
        error_add_detail(err, "field", limits[i].field);
        return r;
    }
    return 0;
}

static uint64_t free_mib(const struct capacity *capacity)
{
    return capacity->total_mib > capacity->used_mib ? capacity->total_mib - capacity->used_mib : 0;
}

static int check_room(const struct capacity *capacity, struct share share, struct error *err)
{
    if (capacity->live_count >= capacity->settings->max_sandboxes)
        return error_refuse(err, ERROR_CAPACITY,
                            "the host is full: it runs %" PRIu32 " sandboxes (worker.max_sandboxes)",
                            capacity->live_count);
    if (share.memory_mib > free_mib(capacity))
        return error_refuse(err, ERROR_CAPACITY,
                            "the host is full: the sandbox needs %u MiB of memory, and %" PRIu64
                            " are free (worker.memory_mib)",
                            share.memory_mib, free_mib(capacity));
    if (capacity->vcpu_max && capacity->used_vcpu + share.vcpu > capacity->vcpu_max)
        return error_refuse(err, ERROR_CAPACITY,
                            "the host is full: the sandbox needs %u vCPUs, and %" PRIu32 " of %" PRIu32
                            " are taken (worker.cpu_overcommit_percent)",
                            share.vcpu, capacity->used_vcpu, capacity->vcpu_max);
    return 0;
}

int capacity_check_share(struct capacity *capacity, struct share share, struct error *err)
{
    LOCK_SCOPE(&capacity->lock);
    return check_room(capacity, share, err);
}

static void take(struct capacity *capacity, struct share share)
{
    capacity->used_mib += share.memory_mib;
    capacity->used_vcpu += share.vcpu;
    capacity->live_count++;
}

int capacity_take(struct capacity *capacity, struct share share, struct error *err)
{
    LOCK_SCOPE(&capacity->lock);
    int r = check_room(capacity, share, err);
    if (r >= 0)
        take(capacity, share);
    return r;
}

void capacity_force(struct capacity *capacity, struct share share)
{
    LOCK_SCOPE(&capacity->lock);
    take(capacity, share);
}

void capacity_give_back(struct capacity *capacity, struct share share)
{
    LOCK_SCOPE(&capacity->lock);
    capacity->used_mib -= share.memory_mib;
    capacity->used_vcpu -= share.vcpu;
    capacity->live_count--;
}

void capacity_note_refusal(struct capacity *capacity, uint64_t placement)
{
    LOCK_SCOPE(&capacity->lock);
    capacity->refusals[capacity->refusal_count++ % REFUSALS_KEPT] = placement;
}

int capacity_check_offer(struct capacity *capacity, uint64_t placement, struct error *err)
{
    LOCK_SCOPE(&capacity->lock);
    for (size_t i = 0; placement && i < MIN(capacity->refusal_count, REFUSALS_KEPT); i++)
        if (capacity->refusals[i] == placement)
            return error_refuse(err, ERROR_CAPACITY, "the host was full when it was first offered the sandbox");
    return 0;
}

void capacity_describe(struct capacity *capacity, Bus__Host *report)
{
    const struct worker_settings *settings = capacity->settings;
    *report->defaults = capacity_fill_size(capacity, NULL);
    report->largest->vcpu = settings->max_vcpu;
    report->largest->memory_mib = settings->max_memory_mib;
    report->largest->disk_mib = settings->max_disk_mib;
    report->memory_total_mib = capacity->total_mib;
    report->cores = capacity->cores;
    report->vcpu_max = capacity->vcpu_max;
    report->sandboxes_max = settings->max_sandboxes;

    LOCK_SCOPE(&capacity->lock);
    report->memory_free_mib = free_mib(capacity);
    report->vcpu_used = capacity->used_vcpu;
    report->sandboxes_live = capacity->live_count;
}
