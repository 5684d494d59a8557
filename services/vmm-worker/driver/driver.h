/* What a virtual machine monitor must do for Berth. Calls on one VM come one at a time, and its slot stays where it
 * is. When the VMM has ended, the caller adds the cause to an error from the exit code and the slot's console. */
#pragma once

#include "lib/deadline.h"
#include "lib/error.h"
#include "services/vmm-worker/host/process.h"
#include "services/vmm-worker/host/slot.h"

#include <stdbool.h>

#define VM_DRIVES_MAX 4
#define VM_KERNEL_ARGUMENTS_MAX 512

/* An image is a directory that holds these two files. */
#define IMAGE_MEMORY_FILE "memory"
#define IMAGE_STATE_FILE "state"

struct vm_drive {
    const char *path;
    bool is_read_only;
};

struct vm_spec {
    const struct slot *slot;
    unsigned vcpus;
    unsigned memory_mib;
    const char *kernel; /* An ELF file. */
    const char *initramfs;
    const char *kernel_arguments; /* Added to the driver's own. */
    const char *cpu_baseline;     /* The VMM's name for a CPU; or empty, or NULL, for the host's. */
    struct vm_drive drives[VM_DRIVES_MAX];
    size_t drive_count;
    bool has_no_network; /* Only for a VM that is never saved. */
    /* Bytes a second; 0 is no limit. */
    uint64_t disk_rate;
    uint64_t network_rate;
};

/* A driver's own struct starts with this. */
struct vm {
    const struct driver *driver;
    struct process process;
};

struct driver {
    const char *name;  /* qemu or firecracker */
    const char *accel; /* kvm or tcg */
    char version[64];  /* Of the VMM, as MAJOR.MINOR.PATCH. An image loads where the first two are the same. */

    /* A boot leaves the VM running, and a restore leaves it paused before it has run. A guest that panics, reboots or
     * powers off ends the VMM. After a failure the caller destroys the slot, with all that is in it. */
    int (*boot)(const struct driver *driver, const struct vm_spec *spec, struct deadline deadline, struct vm **out,
                struct error *err);
    /* Maps the image's memory file privately: it must not change while the VM lives. */
    int (*restore)(const struct driver *driver, const struct vm_spec *spec, const char *image_dir,
                   struct deadline deadline, struct vm **out, struct error *err);

    /* Takes over the VM that an earlier worker left in the slot. -ESRCH if it has ended. */
    int (*adopt)(const struct driver *driver, const struct vm_spec *spec, struct deadline deadline, struct vm **out,
                 struct error *err);

    /* Both are safe to repeat. */
    int (*pause)(struct vm *vm, struct deadline deadline, struct error *err);
    int (*resume)(struct vm *vm, struct deadline deadline, struct error *err);

    /* Saves a paused VM and flushes its drives. The directory starts as a clone of `basis_dir`: the image that the VM
     * was restored from, or one that it was saved to. With NULL, for a booted VM, it starts empty. A save may fail or
     * be thrown away and the VM resumed: the next is still whole. Over the latest, only changed pages are written.
     * The channel must then be opened again. The files need not be durable. */
    int (*save)(struct vm *vm, const char *image_dir, const char *basis_dir, struct deadline deadline,
                struct error *err);

    /* A new non-blocking byte stream to the daemon. Close the one before it first. */
    int (*open_channel)(struct vm *vm, struct deadline deadline, int *fd, struct error *err);

    /* Kills the VMM, waits for it, and frees the handle. */
    void (*destroy)(struct vm *vm);
};
