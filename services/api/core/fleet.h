/* The workers' reports: the `hosts` bucket, mirrored. */
#pragma once

#include "proto/records.pb-c.h"
#include "services/api/core/core.h"

int fleet_start(struct bus *bus, struct mirror **out, struct error *err);

/* "ready", "unready", "cordoned" or "lost". */
const char *host_state(const Bus__Host *host);

/* Has each scrape count the hosts in each state. */
void fleet_measure(struct core *core);

/* Catches up, then visits each Bus__Host, by name, for as long as `visit` returns 1. It must not block. */
int fleet_visit(struct core *core, int (*visit)(void *context, const void *host), void *context, struct error *err);

/* The most of each resource that any host allows one sandbox, or 0 while no host has reported. */
int fleet_largest(struct core *core, Bus__Resources *out, struct error *err);

/* One host's report, for message_free(): from the leader if `is_exact`, and otherwise from the mirror. */
int fleet_find(struct core *core, const char *name, bool is_exact, Bus__Host **out, struct error *err);

/* Returns once the host's report shows it. */
int fleet_cordon(struct core *core, const Bus__Host *host, bool is_cordoned, struct error *err);

/* Returns once KV has every record that the host is the truth of. */
int fleet_rebuild(struct core *core, const char *name, struct error *err);

/* Takes a lost host off the list. */
int fleet_forget(struct core *core, const Bus__Host *host, bool is_forced, struct error *err);
