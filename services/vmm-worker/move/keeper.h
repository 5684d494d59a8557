/* What a sandbox's runner uploads and stows unasked. */
#pragma once

#include "services/vmm-worker/lifecycle/sandbox.h"

/* In the background, on one host. */
#define UPLOADS_AT_ONCE 4

/* Records an upload that has ended. Call it before all else, also for a sandbox that is deleted or away. */
void keeper_collect(struct sandbox *sandbox);

/* Call it before each operation. */
void keeper_note_operation(struct sandbox *sandbox);

/* Begins what is due, in the background, or sets the alarm for it. */
void keeper_tend(struct sandbox *sandbox);
