/* Talking to one jailed Firecracker. Each call has a connection of its own, so a late answer confuses no later call. */
#pragma once

#include "services/vmm-worker/driver/driver.h"

#include <jansson.h>

/* The jail's root, below the slot's directory. Every jail has the same names in it, because a snapshot holds them. */
#define FIRECRACKER_JAIL_ID "vm"
#define FIRECRACKER_ROOT "firecracker/" FIRECRACKER_JAIL_ID "/root/"
#define FIRECRACKER_API_SOCKET "api.sock"
#define FIRECRACKER_VSOCK_SOCKET "v.sock"

struct firecracker {
    struct vm vm;
    const struct slot *slot;
};

struct firecracker_request {
    const char *method;
    const char *path;
    json_t *body; /* The call frees it. NULL, unless the method is GET, means that memory ran out. */
};

/* Waits for a VMM that is still starting. `reply` may be NULL; otherwise the caller frees what it gets, if anything. */
int firecracker_call(const struct firecracker *fc, struct firecracker_request request, json_t **reply,
                     struct deadline deadline, struct error *err);

/* Connects to a vsock port of the guest, waiting for something to listen there. */
int firecracker_dial(const struct firecracker *fc, unsigned port, struct deadline deadline, int *out,
                     struct error *err);
