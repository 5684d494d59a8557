/* What the files of machine/ share. */
#pragma once

#include "lib/workqueue.h"
#include "services/vmm-worker/driver/choose.h"
#include "services/vmm-worker/driver/elders.h"
#include "services/vmm-worker/host/watcher.h"
#include "services/vmm-worker/machine/machine.h"
#include "services/vmm-worker/storage/holdings.h"

#include <semaphore.h>

struct machines {
    const struct worker_settings *settings;
    struct machine_hooks hooks;
    struct host_cpu cpu;
    struct driver *driver;
    struct elders elders;
    char driver_reason[DRIVER_REASON_SIZE];

    struct storage *storage;
    struct holdings holdings;
    struct slots *slots;
    struct catalog *catalog;
    struct template_cache *templates;
    struct watcher *watcher;
    struct warm_pool *warm_pool;

    struct workqueue *chores; /* Prefetches, and sweeps the slots of destroyed machines. */
    pthread_mutex_t mutex;
    pthread_cond_t swept;
    size_t unswept_count;
    sem_t restore_turns; /* For creates that miss the pool. */
};

struct machine {
    struct machines *machines;
    const struct driver *driver;
    char compatibility[COMPATIBILITY_SIZE]; /* Of the memory that it saves. */
    struct machine_place place;
    struct channel *channel;
    struct slot slot;
    bool has_slot;
    bool has_network;
    bool holds_template;
    bool has_moved; /* Its guest may have connections from another slot. */
    uint64_t paused_at_us;
    uint64_t standstill_us;
    struct vm *vm;
    struct watch watch;
    struct authority authority;
};

/* machines.c */

void machines_compatibility(const struct machines *machines, const struct driver *driver, char out[COMPATIBILITY_SIZE]);

/* The driver that loads memory of that compatibility, or NULL. */
const struct driver *machines_driver_for(const struct machines *machines, const char *compatibility);

/* machine.c */

/* It has no slot or VM yet. NULL without memory. */
struct machine *machine_new(struct machines *machines, const struct machine_place *place, struct channel *channel);
void machine_destroyp(struct machine **machine);

/* Destroys the machine and its disk, for one that no sandbox has had. */
void machine_scrapp(struct machine **machine);

struct cgroup_limits machine_limits(struct machine_size size);
struct deadline machines_step_deadline(const struct machines *machines);
int vm_connect(struct vm *vm, struct channel *channel, struct deadline deadline, struct error *err);
int machine_connect(struct machine *machine, struct deadline deadline, struct error *err);

/* From now on the caller's `ended` hook is told about it. */
int machine_hand_over(struct machine *machine, struct error *err);

/* Runs the paths of a claim and a first command in the guest. */
int machine_rehearse(struct machine *machine, struct deadline deadline, struct error *err);

/* save.c */

/* Saves a booted machine, durably, into an empty volume. */
int machine_save_into(struct machine *machine, struct volume_name image, const char *template_key,
                      struct deadline deadline, struct error *err);

/* volumes.c */

/* Removes those that have no holder, and that no template owns. */
int machines_sweep_volumes(struct machines *machines, struct error *err);

/* launch.c */

/* A vm_spec with the text that it points to. */
struct vm_plan {
    struct vm_spec spec;
    char kernel[PATH_MAX];
    char initramfs[PATH_MAX];
    char disk[PATH_MAX];
    char modules[PATH_MAX];
};

void vm_plan_init(struct vm_plan *plan, const struct storage *storage, const struct worker_settings *settings,
                  const struct machine_place *place, const struct slot *slot);

enum launch_purpose {
    LAUNCH_FOR_SANDBOX,
    LAUNCH_FOR_POOL,     /* In the background, as far as the CPU goes. */
    LAUNCH_FOR_TEMPLATE, /* It runs no tenant's code, so it needs no gateway. */
};

/* Boots the machine's disk, or with place.image loads that, in a new slot. */
int machine_launch(struct machine *machine, enum launch_purpose purpose, struct deadline deadline, struct error *err);

/* A running machine with a new disk and a new authority, restored from the template. */
int machine_clone(struct machines *machines, const struct root_image *root, struct machine_size size,
                  enum launch_purpose purpose, struct channel *channel, struct deadline deadline, struct machine **out,
                  struct error *err);

/* bake.c: the callbacks of the template cache and the choice of a driver. Their context is the machines. */

int machines_bake(void *context, const struct template *template, struct deadline deadline, struct error *err);
int machines_try_driver(void *context, const struct driver *driver, struct deadline deadline, struct error *err);

/* cause.c */

/* Passes a result on. To a failure it adds why the VMM has ended, if it has. */
int machine_explain(struct machine *machine, int result, struct error *err);

/* Why a slot's VMM ended: one word, and a sentence. The exit code is as process_exit_code() gives it. */
const char *slot_find_cause(const struct slot *slot, int exit_code, struct error *cause);
