/* QEMU's microvm machine, on KVM or in software emulation. */
#pragma once

#include "services/vmm-worker/driver/driver.h"

/* Finds the program and asks its version. The driver is one block from malloc. */
int qemu_driver_new(const char *program, bool uses_kvm, struct driver **out, struct error *err);
