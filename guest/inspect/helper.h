/* The daemon in a helper VM. It stays in the initramfs, starts no process, and treats every drive as hostile data. */
#pragma once

#include "lib/error.h"
#include "lib/frame.h"

#include <stdbool.h>

bool helper_is_wanted(void);

/* Follows boot_devices(), before any thread starts. */
int helper_boot(struct error *err);

void helper_dispatch(const struct frame *frame);
