/* From the initramfs to a system that can run commands, in this order. */
#pragma once

#include "lib/error.h"

/* Mounts /dev and loads the modules. */
int boot_devices(struct error *err);

/* Mounts the disk, grows it to its device and makes it the root. */
int boot_root(struct error *err);

/* Mounts the other file systems, fills in /dev, and sets the kernel's parameters and the resource limits. */
int boot_system(struct error *err);

int boot_network(struct error *err);
