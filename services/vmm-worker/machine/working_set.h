/* The parts of its memory file that a VM had touched when it was saved. A suspended sandbox has nothing in the page
 * cache, so these are read back in bulk while its next VMM starts, rather than one fault at a time afterwards.
 * It is only a hint: nothing here can fail. */
#pragma once

#include "lib/workqueue.h"

#include <sys/types.h>

void working_set_record(pid_t vmm, unsigned memory_mib, const char *image_dir);
void working_set_prefetch(struct workqueue *queue, const char *image_dir);
