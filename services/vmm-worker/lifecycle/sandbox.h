/* A sandbox in the worker's memory. Requests queue work and note uses; its runner (runner.h) does everything else.
 * Its locks are taken in the order in which they are declared. */
#pragma once

#include "proto/tenant.pb-c.h"
#include "services/vmm-worker/db/sandboxes.h"
#include "services/vmm-worker/lifecycle/alarm.h"
#include "services/vmm-worker/lifecycle/capacity.h"
#include "services/vmm-worker/lifecycle/revoked.h"
#include "services/vmm-worker/worker.h"

struct sandbox {
    struct sandbox_id id;
    struct sandbox_id parent_id; /* Empty unless it was forked. */
    struct tenant_id tenant;
    atomic_uint_fast64_t generation;
    atomic_bool is_away;                 /* See move/fence.h. */
    atomic_uint_fast64_t awake_since_ms; /* When checkpoints became due to it. 0 while none are. */
    struct worker *worker;
    struct channel *channel;
    struct alarm alarm; /* Kicks the runner. */
    atomic_uint references;
    atomic_int slot;                           /* Of its machine, until the gateway has let go of that; or -1. */
    atomic_uint_fast64_t audited_packet_count; /* Of those that the firewall has refused in that slot. */

    /* Held from reading the record, or the sandbox's rows, to committing a change. */
    pthread_mutex_t record_lock;
    Bus__Sandbox *record;

    struct readings { /* See rpc/stats.c. */
        pthread_mutex_t lock;
        pthread_cond_t ended;
        bool is_under_way;
        uint64_t last_begun_us;
        Bus__Stats *last;
    } readings;

    /* Only the runner sets the machine. Others hold this while they use it. */
    pthread_mutex_t machine_lock;
    struct machine *machine;

    /* Never held across I/O: every call to the guest takes it, on the thread that relays for all sandboxes. */
    pthread_mutex_t lock;
    Bus__Sandbox__State state; /* These five repeat the record. */
    bool has_lifetime;
    bool sleeps_through_use; /* When it is suspended. */
    uint64_t idle_timeout_ms;
    bool idle_deletes;
    uint64_t used_at_ms;     /* Unix time, as are all of the idle clock's. */
    uint64_t note_use_at_ms; /* When the runner should store the latest use, or 0 if it has. */
    bool wants_wake;
    struct revoked revoked;
    STAILQ_HEAD(, operation) operations; /* The first may be running. */
    size_t operation_count;
    bool is_kicked;
    bool has_runner;
    pthread_cond_t runner_left;

    /* The runner's own. */
    struct facts facts;    /* As last recorded. */
    struct share reserved; /* Of the host's capacity; zeros for none. */
    bool needs_mending;    /* The VM, or the record, may not agree with the facts. */
    unsigned failed_mend_count;
    struct deadline next_mend;
    unsigned failed_recovery_count;
    struct deadline next_recovery;
    struct deadline next_wake;
    bool tried_evacuating;
    struct error last_failure;
    struct {
        uint64_t due_at_ms, at_ms;
    } tried_ending; /* Of its lifetime. */
    struct rolling_clock {
        uint64_t last_ms; /* The last round. */
        uint64_t next_ms; /* 0 while it takes none. */
        unsigned owed;    /* A bit for each tier that is due. */
    } rolling;
    struct idle_watch {
        uint64_t sampled_at_ms;
        uint64_t cpu_usec;
        uint64_t forwarded_bytes;
        Bus__Operation__Action tried;
        uint64_t not_before_ms; /* For trying that again. */
    } idle;
    struct custody {
        struct shipment *shipment; /* Under way, or NULL. */
        pthread_cond_t uploaded;   /* Goes with `lock`. */
        uint64_t operation_count;  /* Any of them may outdate an upload, and the next two. */
        bool has_paused_upload;
        bool is_key_known_absent;
        bool doubts_store;               /* Its next upload is a repair. */
        struct deadline next_checkpoint; /* 0 while it has no VM. */
        struct deadline next_try;
        unsigned failure_count;
        struct error refusal; /* Of facts.refused_move. */
    } custody;
};

/* It copies the record, and has one reference. NULL without memory. */
struct sandbox *sandbox_new(struct worker *worker, const Bus__Sandbox *record);
struct sandbox *sandbox_ref(struct sandbox *sandbox);
void sandbox_unrefp(struct sandbox **sandbox);

Bus__Sandbox__State sandbox_state(struct sandbox *sandbox);

/* Commits the change, with the record's idle deadline brought up to date, and then takes a copy of that record.
 * To make one, change a shallow copy of the sandbox's. The caller holds record_lock. */
int sandbox_commit(struct sandbox *sandbox, const struct db_change *change, struct error *err);

/* Returns the one before. */
struct machine *sandbox_swap_machine(struct sandbox *sandbox, struct machine *machine);

/* For the runner: the VM has ended unasked, or would not boot again. Unless that has become a loop, a recovery is owed.
 * This counts as recorded, since a new worker would find the same. */
void sandbox_note_loss(struct sandbox *sandbox, const char *reason, const char *cause);

/* What `count` sandboxes of that size take of a quota, while they have VMs. */
Bus__Amounts sandbox_amounts(const Bus__Resources *size, size_t count);

/* Takes the sandbox's share of the host, unless it has it. */
int sandbox_reserve(struct sandbox *sandbox, struct share share, struct error *err);
void sandbox_release(struct sandbox *sandbox);

/* The refusal for a call to the guest in that state, or 0 if such a call can be answered, now or after a wake. */
int sandbox_check_reachable(Bus__Sandbox__State state, struct error *err);

/* That refusal, whatever the state. */
int sandbox_refuse_call(Bus__Sandbox__State state, struct error *err);

/* ERROR_MOVED while it is away. Whoever changes the sandbox asks this with record_lock or `lock` held. */
int sandbox_check_here(const struct sandbox *sandbox, struct error *err);
int sandbox_refuse_moved(struct error *err);

/* Its tenant's, which may not be set. */
int sandbox_fetch_key(const struct sandbox *sandbox, struct data_key *out, struct error *err);

/* Has the guest write out its files. */
int sandbox_flush_guest(struct sandbox *sandbox, struct deadline deadline, struct error *err);

/* What the daemon reports. Hostile. `reply` is for message_free(), and has a usage. */
int sandbox_ask_usage(struct sandbox *sandbox, struct deadline deadline, Guest__Reply **reply, struct error *err);
