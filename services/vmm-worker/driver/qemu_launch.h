/* Starting QEMU in a slot: the files that it sees, and its command line. */
#pragma once

#include "services/vmm-worker/driver/driver.h"

/* In the slot's directory. QEMU is handed both sockets already listening. */
#define QEMU_MONITOR_SOCKET "monitor"
#define QEMU_CHANNEL_SOCKET "channel"
#define QEMU_SAVED_STATE "saved-state"

/* Inside the jail. */
#define QEMU_JAIL_CONSOLE "/console"
#define QEMU_JAIL_KERNEL "/kernel"
#define QEMU_JAIL_INITRAMFS "/initramfs"
#define QEMU_JAIL_MEMORY "/memory"
#define QEMU_JAIL_STATE "/state"
#define QEMU_JAIL_SAVED_STATE "/saved-state"
#define QEMU_JAIL_DRIVE_FORMAT "/drive%zu"

#define QEMU_MONITOR_FD 3
#define QEMU_CHANNEL_FD 4
#define QEMU_TAP_FD 5
#define QEMU_STATE_FD 6

#define QEMU_FILTER_MAX 32

struct qemu_driver {
    struct driver driver;
    char program[PATH_MAX];
    bool uses_kvm;
    /* From 8.2 QEMU opens both files of an image itself, read-only. Before, it needs the filter for the memory and
     * QEMU_STATE_FD for the state. */
    bool opens_image;
    struct sock_filter filter[QEMU_FILTER_MAX];
    unsigned short filter_length;
};

int qemu_compile_filter(struct qemu_driver *qemu, struct error *err);

/* Boots, or with an image waits to be told to load its state. */
int qemu_launch(const struct qemu_driver *qemu, const struct vm_spec *spec, const char *image_dir,
                struct deadline deadline, struct process *out, struct error *err);
