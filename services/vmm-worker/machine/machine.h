/* Machines: a VM with its slot, its disk and its daemon's channel. This is all that the lifecycle sees of drivers,
 * storage, templates and the warm pool. Calls on one machine come one at a time; different machines run in parallel.
 *
 * Disks and saved images are volumes in the storage pool, known by name. The caller records those names and slot
 * numbers; whatever it does not claim at start is swept away. A volume lasts while it has a holder, which is an ID. */
#pragma once

#include "lib/config.h"
#include "lib/id.h"
#include "proto/records.pb-c.h"
#include "proto/worker.pb-c.h"
#include "services/vmm-worker/channel/channel.h"
#include "services/vmm-worker/machine/authority.h"
#include "services/vmm-worker/settings.h"
#include "services/vmm-worker/template/cache.h"

/* Everything needed to find a machine again, or to start its successor. The caller stores it. */
struct machine_place {
    unsigned slot;
    struct machine_size size;
    struct volume_name disk;
    struct volume_name image;  /* What its memory was restored from or saved to. None after a cold boot. */
    struct volume_name kernel; /* The kernel, modules and daemon that it runs on. */
};

struct machine_hooks {
    void *context;
    /* Gives a new slot's namespace its rules, before any VM runs there. It may block. */
    int (*attach_network)(void *context, unsigned slot, struct deadline deadline, struct error *err);
    /* Undoes that, within the call that destroys the machine: its VMM has ended and its slot is still there. It is
     * also called for the warm pool's slots and after a failed attach. It may block, and may be NULL. */
    void (*detach_network)(void *context, unsigned slot, struct deadline deadline);
    /* The VMM of a machine that the caller holds has ended unasked. It must not block or call back in. */
    void (*ended)(void *context, unsigned slot);
    /* What machines_describe() reports has changed. It must not block or call back in. */
    void (*changed)(void *context);
    /* Whether any sandbox or snapshot has memory of that compatibility. It is asked only at the start. */
    bool (*has_memory)(void *context, const char *compatibility);
};

struct machines;
struct machine;

/* Opens the storage pool and chooses the driver. It starts no pool and removes nothing that a sandbox may own. The
 * settings must last as long as the process, as the result does. */
int machines_open(const struct worker_settings *settings, const char *run_dir, const struct machine_hooks *hooks,
                  struct machines **out, struct error *err);

/* How many a fork or a burst of creates runs side by side. */
size_t machines_restores_at_once(void);

/* Call once, after adopting. Destroys every slot that was not adopted and every volume that nobody holds, makes
 * the default template if it is missing, and starts filling the warm pool. */
int machines_start(struct machines *machines, struct error *err);

/* Empties the warm pool for good, and waits until all that machine_destroy() left to the background is gone. */
void machines_drain(struct machines *machines);

/* Fills the report's driver, accel, driver_reason, compatibilities and templates, and passes it on. Those last only
 * for the call. */
void machines_describe(struct machines *machines, Bus__Host *report, void (*use)(void *context, const Bus__Host *),
                       void *context);

/* With its own VMM, or one that it has kept. */
bool machines_can_load(const struct machines *machines, const char *compatibility);

/* Every slot that exists, the pool's too, in an array from malloc. */
int machines_list_slots(struct machines *machines, uint32_t **out, size_t *count);

/* The digest ("sha256:HEX") of a template, or ERROR_NOT_FOUND. It does no I/O. */
int machines_find_template(struct machines *machines, const char *name, char digest[TEMPLATE_DIGEST_SIZE],
                           struct error *err);

/* Safe to repeat. Empty names are passed over. */
int machines_hold_volumes(struct machines *machines, const char *holder, const struct volume_name *volumes,
                          size_t count, struct error *err);

/* Lets go of all but the kept ones. Those that nobody else holds, and no template owns, are removed. */
void machines_release_volumes(struct machines *machines, const char *holder, const struct volume_name *kept,
                              size_t kept_count);

/* Tries again to remove the volumes whose removal found no room. If there were any it returns true: call it again. */
bool machines_remove_leftovers(struct machines *machines);

/* Fails with "no space" if the storage pool is full. Ask before making a guest flush for a save: a write that the
 * pool cannot take is an I/O error in the guest. */
int machines_check_room(struct machines *machines, struct error *err);

/* Copies a disk that nothing is writing to, durably and at a cost that does not follow its size. */
int machines_clone_disk(struct machines *machines, const char *holder, struct volume_name disk, struct volume_name *out,
                        struct error *err);

struct storage *machines_storage(const struct machines *machines);

/* ERROR_PRECONDITION, naming the file, if an image is not as it was saved. */
int machines_check_image(struct machines *machines, struct volume_name image, struct error *err);

/* Starts reading in what a VM of that image will touch first. */
void machines_prefetch_image(struct machines *machines, struct volume_name image);

/* The next four leave nothing behind when they fail. The caller owns `channel`, which outlasts machines: they connect
 * it and disconnect it, and leave its gate shut. A create and a boot give a running machine whose daemon has
 * answered. */

/* A never-used machine with a new disk: from the warm pool, or else restored from the template. */
int machine_create(struct machines *machines, const char *template_name, struct machine_size size,
                   struct channel *channel, struct deadline deadline, struct machine **out, struct error *err);

/* Loads place->image on place->disk, in a new slot. The guest has not run, so the image matches the disk until
 * machine_resume(). An image that this host cannot load, or that is damaged, is refused with ERROR_PRECONDITION
 * before any VM starts. */
int machine_restore(struct machines *machines, const struct machine_place *place, struct channel *channel,
                    struct deadline deadline, struct machine **out, struct error *err);

/* Boots place->disk cold, at place->size, in a new slot. */
int machine_boot(struct machines *machines, const struct machine_place *place, struct channel *channel,
                 struct deadline deadline, struct machine **out, struct error *err);

/* Takes over the VM in place->slot as it is, running or paused, with no connection yet: follow with machine_pause()
 * or machine_resume(). -ESRCH if it has ended, with machine_has_ended()'s word as the detail "reason". */
int machine_adopt(struct machines *machines, const struct machine_place *place, struct channel *channel,
                  struct deadline deadline, struct machine **out, struct error *err);

const struct machine_place *machine_place(const struct machine *machine);

/* Of the memory that it saves. Its VMM may be older than the host's. */
const char *machine_compatibility(const struct machine *machine);

/* What the guest has put on its network interface. `name` tells this machine from its sandbox's others. */
#define MACHINE_NAME_SIZE 32
int machine_count_sent(const struct machine *machine, char name[MACHINE_NAME_SIZE], uint64_t *sent_bytes,
                       struct error *err);

/* The new authority that the guest of machine_create() trusts. The caller stores it: other machines have none. */
const struct authority *machine_authority(const struct machine *machine);

/* Makes the guest trust a DER certificate. Repeat it after a cold boot, since the disk may have lost it. */
int machine_trust(struct machine *machine, struct span certificate, struct deadline deadline, struct error *err);

/* Both are safe to repeat. A pause shuts the gate; a resume connects the channel if it has no connection. */
int machine_pause(struct machine *machine, struct deadline deadline, struct error *err);
int machine_resume(struct machine *machine, struct deadline deadline, struct error *err);

/* Sets the guest's clock, reseeds its generator and, unless `identity` is NULL, gives it that. */
int machine_refresh(struct machine *machine, Guest__Identity *identity, struct deadline deadline, struct error *err);

/* How long the latest pause lasted, once it is over. */
uint64_t machine_standstill_us(const struct machine *machine);

/* A save has three parts, and the machine need be paused only for the second. After a failure it can be resumed. */
struct image_draft {
    struct volume_name name;
    struct volume_name basis; /* What it is a clone of. */
};

/* `last_image` is the latest that the machine was saved to, or none. */
int machine_draft_image(struct machine *machine, const char *holder, struct volume_name last_image,
                        struct image_draft *out, struct error *err);
int machine_save(struct machine *machine, const struct image_draft *image, struct deadline deadline, struct error *err);

/* Makes the image loadable. One that only running VMs will need does not have to be durable. */
int machine_seal_image(struct machine *machine, struct volume_name image, bool is_durable, struct error *err);

/* Clones the disk of a running machine while its file system is frozen or, if the guest will not do that, while it is
 * paused. It leaves the gate shut. */
int machine_clone_live_disk(struct machine *machine, const char *holder, struct deadline deadline,
                            struct volume_name *out, uint64_t *standstill_us, struct error *err);

/* Fills in what the host knows: the cgroup's limits and use, and the tap's counters. `cpu_max` backs the text. It may
 * run beside any other call but machine_destroy(). */
#define CPU_MAX_SIZE 48
int machine_stats(struct machine *machine, Bus__Stats *stats, char cpu_max[CPU_MAX_SIZE], struct error *err);

/* True once its VMM has ended. `reason` then gets one word (kernel_panic, out_of_memory, guest_shutdown or
 * vmm_exited) and `cause` a sentence. */
bool machine_has_ended(struct machine *machine, const char **reason, struct error *cause);

/* Kills the VM and gives up its slot. The volumes stay. NULL is accepted. */
void machine_destroy(struct machine *machine);

/* The same, but it does not wait, and leaves the channel to the machine's successor. */
void machine_retire(struct machine *machine);
