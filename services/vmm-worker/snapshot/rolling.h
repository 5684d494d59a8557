/* Rolling snapshots of a running sandbox. They are no operations, or they would crowd out its history. */
#pragma once

#include "services/vmm-worker/lifecycle/sandbox.h"

/* For the runner: takes those that are due, and sets the alarm for the next. */
void rolling_tend(struct sandbox *sandbox);
