/* What the host and the daemon of a helper VM agree on beside the messages of proto/helper.proto. */
#pragma once

#include <stddef.h>

/* The kernel passes an argument that it does not know to its first process, as a variable. */
#define HELPER_VARIABLE "berth_helper"
#define HELPER_KERNEL_ARGUMENT HELPER_VARIABLE "=1"

/* Of a list of changes, and of the number before each of its records. */
#define CHANGES_MAX_BYTES ((size_t)32 * 1024 * 1024)
#define CHANGE_PREFIX_BYTES 2

/* How long a request waits for a helper VM, and how long that may then take to make a list. */
#define HELPER_WAIT_MS 60000
#define COMPARISON_MAX_MS 300000
