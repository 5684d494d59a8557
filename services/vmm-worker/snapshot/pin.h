/* A throwaway copy of a sandbox's disk as it was, or as it is, for a helper VM to look into. */
#pragma once

#include "proto/worker.pb-c.h"
#include "services/vmm-worker/storage/storage.h"
#include "services/vmm-worker/worker.h"

/* The volume is a clone, whose VOLUME_DISK_FILE the holder may write: nothing that happens to the snapshot or the
 * sandbox touches it. Its file system is consistent, but may have a journal to replay. One that a dead worker held is
 * swept at the next start. Declare as `CLEANUP(pin_release) struct pin pin = { 0 };`. */
struct pin {
    struct worker *worker;
    struct volume_name volume;
    char holder[ID_SIZE];
    unsigned disk_mib;
    char snapshot_id[ID_SIZE]; /* Empty for the present. */
};

/* `reference` is as Rollback.snapshot, but an ID may also be that of any other snapshot of the tenant's, on this host
 * or in the store. NULL or empty is the present: that waits for the sandbox's turn, wakes nothing, and must not be
 * asked for on its runner. ERROR_NOT_FOUND for an unknown sandbox or snapshot, ERROR_PRECONDITION for a damaged one. */
int pin_disk(struct worker *worker, const Bus__Target *target, const char *reference, struct deadline deadline,
             struct pin *out, struct error *err);
void pin_release(struct pin *pin);
