/* Lifetimes: a fixed end to each run of a sandbox, and to how long it is kept between runs. */
#pragma once

#include "proto/worker.pb-c.h"
#include "services/vmm-worker/lifecycle/sandbox.h"

/* Starts or ends the run, as the state of a record that is about to be committed says. */
void lifetime_follow_state(Bus__Sandbox *record);

/* Applies the request to a shallow copy of a record, which may then point to `room`. */
int lifetime_configure(Bus__Sandbox *record, const Bus__ConfigureRequest *request, Bus__Lifetime *room,
                       struct error *err);

/* For the runner, in place of the idle policy: accepts the operation that is due and returns true, or sets the
 * alarm. */
bool lifetime_tend(struct sandbox *sandbox);
