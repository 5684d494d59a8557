/* The machine of a helper VM: Berth's kernel and daemon, the given drives, and no network device. It runs nothing from
 * those drives. What they hold may still subvert its kernel, so all that it says is hostile. */
#pragma once

#include "lib/buffer.h"
#include "services/vmm-worker/machine/machine.h"

struct helper_drive {
    struct volume_name volume;
    const char *file;
    bool is_read_only;
};

/* Gives a machine whose daemon has answered, for machine_destroy(). A worker that starts sweeps it away. */
int machine_boot_helper(struct machines *machines, const struct helper_drive *drives, size_t drive_count,
                        unsigned memory_mib, struct channel *channel, struct deadline deadline, struct machine **out,
                        struct error *err);

/* Appends the reply's data to `data`, unless that is NULL. The drives are taken to be at fault when the daemon fails
 * or the VM ends: both are ERROR_PRECONDITION. */
int machine_ask_helper(struct machine *machine, Helper__Call *call, struct buffer *data, struct deadline deadline,
                       struct error *err);

/* Returns `out`. */
char *helper_drive_path(const struct machines *machines, const struct helper_drive *drive, char out[PATH_MAX]);
