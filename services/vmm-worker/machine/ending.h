/* Why a VMM ended, from what it left behind. */
#pragma once

#include "lib/error.h"

#include <stdint.h>

struct ending {
    int exit_code; /* As process_exit_code() gives it. */
    uint64_t oom_kills;
    const char *console; /* Hostile text. */
};

/* Returns kernel_panic, out_of_memory, guest_shutdown or vmm_exited, and puts a sentence in `cause`. */
const char *ending_explain(const struct ending *ending, struct error *cause);
