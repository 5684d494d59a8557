/* A sandbox with no VM, whose tenant has a key, is stowed: all of it is sealed in the store, and nothing of it is in
 * the clear on the host. These are for its runner. */
#pragma once

#include "services/vmm-worker/lifecycle/sandbox.h"

/* For a sandbox that is uploaded and sealed. */
int stow_put_away(struct sandbox *sandbox, const struct data_key *key, struct error *err);

/* Makes the volumes of an upload, and gives `facts` a disk of its own to run on. The sandbox holds them all. */
int stow_fetch_volumes(struct sandbox *sandbox, const char *bundle_name, const struct data_key *key,
                       struct facts *facts, struct error *err);
