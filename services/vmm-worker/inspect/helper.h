/* Helper VMs, which read the file systems that the host must not. They are few, count against the host's capacity,
 * and end in time. machine/helper.h says what one is. */
#pragma once

#include "services/vmm-worker/machine/helper.h"
#include "services/vmm-worker/worker.h"

struct helpers;
struct helper;

/* NULL without memory. */
struct helpers *helpers_new(struct worker *worker);

/* Call it once the worker is started: until then helper_reserve() waits. */
void helpers_open(struct helpers *helpers);

/* For a worker that is evacuating: cuts every helper off, and waits until their holders have stopped them. */
void helpers_drain(struct helpers *helpers);

struct helper_order {
    struct tenant_id tenant;
    /* Optional: the VM has ended or is cut off, and should be stopped. It must not block or call back in. */
    void (*ended)(void *context);
    void *context;
};

/* Waits for its turn for at most HELPER_WAIT_MS. Make the drives only afterwards, so that this bounds that work too. */
int helper_reserve(struct helpers *helpers, struct helper_order order, struct helper **out, struct error *err);

/* The volumes must outlast the helper. */
int helper_boot(struct helper *helper, const struct helper_drive *drives, size_t drive_count, struct error *err);
void helper_stopp(struct helper **helper);

/* When its holder must stop it. No call outlasts that. */
struct deadline helper_end(const struct helper *helper);

/* As machine_ask_helper(). */
int helper_ask(struct helper *helper, Helper__Call *call, struct buffer *data, struct deadline deadline,
               struct error *err);
int helper_mount(struct helper *helper, unsigned drive, struct deadline deadline, struct error *err);

/* As channel_relay(), but the call fails at once when the VM has ended. */
int helper_relay(struct helper *helper, const struct channel_call *call, struct error *err);
