/* The registry answers hosts: it keeps their records for them, and adds up what each holds and has used for a tenant.
 * proto/registry.proto has its methods. It stores nothing itself. */
#pragma once

#include "services/scheduler/fleet.h"

struct registry {
    struct bus *bus;
    struct fleet *fleet;
};

int registry_start(struct registry *registry, struct error *err);

/* Each is a bus_method's handler, whose context is the registry. */
typedef int registry_method_fn(void *context, const struct bus_caller *caller, const void *message, struct error *err);
registry_method_fn handle_record_get, handle_record_write, handle_record_compact; /* records.c */
registry_method_fn handle_allot;                                                  /* allot.c */
registry_method_fn handle_meter;                                                  /* meter.c */
