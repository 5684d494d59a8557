/* What can be done to a machine that exists. */
#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"
#include "services/vmm-worker/host/netns.h"
#include "services/vmm-worker/machine/internal.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#define CONNECT_TRIES 3
#define FIRST_PATIENCE_MS 1000
#define ENTROPY_BYTES 64
#define VMM_MEMORY_MIB 256
#define VMM_THREADS 160

/* The VMM's own threads, which move the guest's I/O, get half a CPU beside the guest's. */
struct cgroup_limits machine_limits(struct machine_size size)
{
    return (struct cgroup_limits){
        .cpu_quota_us = (uint64_t)size.vcpus * CGROUP_PERIOD_US + CGROUP_PERIOD_US / 2,
        .memory_bytes = ((uint64_t)size.memory_mib + size.memory_mib / 64 + VMM_MEMORY_MIB) << 20,
        .pids = size.vcpus + VMM_THREADS,
    };
}

struct deadline machines_step_deadline(const struct machines *machines)
{
    return deadline_in(machines->settings->step_timeout_ms);
}

struct machine *machine_new(struct machines *machines, const struct machine_place *place, struct channel *channel)
{
    struct machine *machine = malloc(sizeof *machine);
    if (!machine)
        return NULL;
    *machine =
        (struct machine){ .machines = machines, .driver = machines->driver, .place = *place, .channel = channel };
    machine->holds_template = place->image.text[0] && template_hold(machines->templates, place->image);
    return machine;
}

const struct machine_place *machine_place(const struct machine *machine)
{
    return &machine->place;
}

const char *machine_compatibility(const struct machine *machine)
{
    return machine->compatibility;
}

int machine_count_sent(const struct machine *machine, char name[MACHINE_NAME_SIZE], uint64_t *sent_bytes,
                       struct error *err)
{
    struct traffic traffic = { 0 };
    int r = netns_read_traffic(machine->slot.netns, &traffic, err);
    text_format(name, MACHINE_NAME_SIZE, "%u/%d", machine->slot.index, machine->vm->process.pid);
    *sent_bytes = traffic.sent_bytes;
    return r;
}

static void tell_caller(void *context)
{
    const struct machine *machine = context;
    machine->machines->hooks.ended(machine->machines->hooks.context, machine->slot.index);
}

int machine_hand_over(struct machine *machine, struct error *err)
{
    return watcher_add(machine->machines->watcher, &machine->watch, &machine->slot, &machine->vm->process, tell_caller,
                       machine, err);
}

/* After a snapshot a guest resets all its vsock connections, and may do so just after it has accepted the new one. */
int vm_connect(struct vm *vm, struct channel *channel, struct deadline deadline, struct error *err)
{
    int r = -ECONNRESET;
    for (unsigned tries = 0; r == -ECONNRESET && tries < CONNECT_TRIES; tries++) {
        int fd = -1;
        channel_disconnect(channel);
        r = vm->driver->open_channel(vm, deadline, &fd, err);
        if (r == 0)
            r = channel_connect(channel, fd, deadline, err);
    }
    return r;
}

int machine_connect(struct machine *machine, struct deadline deadline, struct error *err)
{
    return machine_explain(machine, vm_connect(machine->vm, machine->channel, deadline, err), err);
}

int machine_pause(struct machine *machine, struct deadline deadline, struct error *err)
{
    channel_set_gate(machine->channel, false);
    machine->paused_at_us = clock_monotonic_us();
    return machine_explain(machine, machine->driver->pause(machine->vm, deadline, err), err);
}

/* QEMU does not tell a guest of a hang-up while it stands still. If the guest then writes before we are back, its port
 * stays blocked until the next hang-up. So a guest that is silent gets one, at growing intervals. */
static int reconnect(struct machine *machine, struct deadline deadline, struct error *err)
{
    for (uint64_t patience_ms = FIRST_PATIENCE_MS;; patience_ms *= 2) {
        int r = machine_connect(machine, deadline_earlier(deadline, deadline_in(patience_ms)), err);
        if (r != -ETIMEDOUT || deadline_passed(deadline) || error_get_detail(err, "reason"))
            return r;
    }
}

int machine_resume(struct machine *machine, struct deadline deadline, struct error *err)
{
    int r = machine_explain(machine, machine->driver->resume(machine->vm, deadline, err), err);
    machine->standstill_us = clock_monotonic_us() - machine->paused_at_us;
    if (r < 0 || channel_is_connected(machine->channel))
        return r;
    return reconnect(machine, deadline, err);
}

uint64_t machine_standstill_us(const struct machine *machine)
{
    return machine->standstill_us;
}

static int ask(struct machine *machine, const Guest__Request *request, struct deadline deadline, struct error *err)
{
    return machine_explain(machine, channel_ask(machine->channel, request, NULL, deadline, err), err);
}

int machine_refresh(struct machine *machine, Guest__Identity *identity, struct deadline deadline, struct error *err)
{
    uint8_t entropy[ENTROPY_BYTES];
    struct timespec now;
    random_fill(entropy, sizeof entropy);
    clock_gettime(CLOCK_REALTIME, &now);

    Guest__Refresh refresh = GUEST__REFRESH__INIT;
    refresh.now_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    refresh.entropy = (ProtobufCBinaryData){ sizeof entropy, entropy };
    refresh.identity = identity;
    refresh.has_moved = machine->has_moved;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_REFRESH;
    request.refresh = &refresh;
    int r = ask(machine, &request, deadline, err);
    if (r == 0)
        machine->has_moved = false;
    return r;
}

const struct authority *machine_authority(const struct machine *machine)
{
    return &machine->authority;
}

int machine_trust(struct machine *machine, struct span certificate, struct deadline deadline, struct error *err)
{
    char pem[AUTHORITY_PEM_SIZE];
    Guest__Trust trust = GUEST__TRUST__INIT;
    trust.certificate_pem = pem;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_TRUST;
    request.trust = &trust;

    int r = certificate_to_pem(certificate, pem, err);
    return r < 0 ? r : ask(machine, &request, deadline, err);
}

int machine_rehearse(struct machine *machine, struct deadline deadline, struct error *err)
{
    Guest__Empty empty = GUEST__EMPTY__INIT;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_REHEARSE;
    request.rehearse = &empty;

    int r = machine_refresh(machine, NULL, deadline, err);
    return r < 0 ? r : ask(machine, &request, deadline, err);
}

int machine_stats(struct machine *machine, Bus__Stats *stats, char cpu_max[CPU_MAX_SIZE], struct error *err)
{
    struct cgroup_usage usage;
    struct traffic traffic = { 0 };
    int r = cgroup_read_usage(machine->slot.cgroup, &usage, err);
    if (r == 0)
        r = netns_read_traffic(machine->slot.netns, &traffic, err);
    if (r < 0)
        return r;

    struct cgroup_limits limits = machine_limits(machine->place.size);
    text_format(cpu_max, CPU_MAX_SIZE, "%" PRIu64 " %d", limits.cpu_quota_us, CGROUP_PERIOD_US);
    stats->cpu_max = cpu_max;
    stats->memory_max = limits.memory_bytes;
    stats->memory_current = usage.memory_bytes;
    stats->pids_max = limits.pids;
    stats->pids_current = usage.pids;
    stats->cpu_usage_usec = usage.cpu_us;
    stats->network_tx_bytes = traffic.sent_bytes;
    stats->network_rx_bytes = traffic.received_bytes;
    return 0;
}

static void count_unswept(struct machines *machines, int more)
{
    LOCK_SCOPE(&machines->mutex);
    machines->unswept_count += (size_t)more;
    pthread_cond_broadcast(&machines->swept);
}

/* A sandbox without a VM should cost no memory, and its cgroup lingers in the kernel while pages are charged to it. */
static void sweep(void *argument)
{
    CLEANUP(freep) struct machine *machine = argument;
    struct machines *machines = machine->machines;
    if (machine->has_slot) {
        volume_evict(machines->storage, machine->place.disk);
        if (machine->place.image.text[0] && !machine->holds_template &&
            holdings_count(&machines->holdings, machine->place.image) <= 1)
            volume_evict(machines->storage, machine->place.image);
        slot_destroy(machines->slots, &machine->slot, machines_step_deadline(machines));
    }
    if (machine->holds_template)
        template_release(machines->templates, machine->place.image);
    count_unswept(machines, -1);
}

void machine_destroy(struct machine *machine)
{
    if (!machine)
        return;
    struct machines *machines = machine->machines;
    watcher_remove(machines->watcher, &machine->watch);
    if (machine->channel)
        channel_disconnect(machine->channel);
    if (machine->vm)
        machine->driver->destroy(machine->vm);
    if (machine->has_network && machines->hooks.detach_network)
        machines->hooks.detach_network(machines->hooks.context, machine->slot.index, machines_step_deadline(machines));
    explicit_bzero(&machine->authority, sizeof machine->authority);

    count_unswept(machines, 1);
    if (workqueue_submit(machines->chores, sweep, machine) < 0)
        sweep(machine);
}

static void finish_retiring(void *argument)
{
    struct machine *machine = argument;
    struct machines *machines = machine->machines;
    machine_destroy(machine);
    count_unswept(machines, -1);
}

void machine_retire(struct machine *machine)
{
    if (!machine)
        return;
    machine->channel = NULL;
    process_doom(&machine->vm->process);
    count_unswept(machine->machines, 1);
    if (workqueue_submit(machine->machines->chores, finish_retiring, machine) < 0)
        finish_retiring(machine);
}

void machine_destroyp(struct machine **machine)
{
    machine_destroy(TAKE(*machine));
}

void machine_scrapp(struct machine **machine)
{
    if (!*machine)
        return;
    struct draft disk = { (*machine)->machines->storage, (*machine)->place.disk };
    machine_destroyp(machine);
    draft_clear(&disk);
}
