/* What the worker asks of its host's gateway and of the credential broker. The gateway calls back for `binding`,
 * `slots` and `audit_add` before it answers, so none of these may be called with a lock held. */
#pragma once

#include "lib/buffer.h"
#include "proto/gateway.pb-c.h"
#include "services/vmm-worker/lifecycle/sandbox.h"

/* The hooks of struct machine_hooks. */
int peers_attach(void *worker, unsigned slot, struct deadline deadline, struct error *err);
void peers_detach(void *worker, unsigned slot, struct deadline deadline);

/* Has the gateway compare its slots and policies with the worker's, in the background. It does not block. */
void peers_resync(struct worker *worker);

/* Once the gateway has handed over its audit events. False without a VM or an answer. */
bool peers_count(struct sandbox *sandbox, Bus__Counters *out);

/* The result points into the sandbox, the network and `ranges`, which starts empty. */
int peers_binding(const struct sandbox *sandbox, const Bus__StoredNetwork *stored, struct buffer *ranges,
                  Bus__Binding *out, struct error *err);

/* Does nothing for a sandbox that never had a grant. */
int peers_set_grants(struct sandbox *sandbox, const Bus__StoredNetwork *stored, struct deadline deadline,
                     struct error *err);

/* Does nothing for a sandbox without a VM. */
int peers_enforce(struct sandbox *sandbox, const Bus__StoredNetwork *stored, struct deadline deadline,
                  struct error *err);
