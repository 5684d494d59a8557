/* QEMU's command line. Saved images depend on the machine that it describes: a change of its devices needs a new
 * MANIFEST_FORMAT, but for one more at their end, which an older image leaves unused. */
#pragma once

#include "services/vmm-worker/driver/qemu_launch.h"

struct qemu_command {
    const char *argv[96];
    size_t count;
    char text[4096];
    size_t text_used;
};

void qemu_command_init(struct qemu_command *command, const struct qemu_driver *qemu, const struct vm_spec *spec,
                       bool is_restore);
