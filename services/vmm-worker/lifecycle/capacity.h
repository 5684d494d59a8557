/* The memory, CPU and places that sandboxes with a VM have taken. The scheduler only guesses: this decides. */
#pragma once

#include "proto/records.pb-c.h"
#include "services/vmm-worker/settings.h"

struct capacity;

/* What one VM takes. */
struct share {
    unsigned vcpu, memory_mib;
};

/* NULL without memory. */
struct capacity *capacity_new(const struct worker_settings *settings);

/* The request, with the operator's defaults where it gives nothing. It may be NULL. */
Bus__Resources capacity_fill_size(const struct capacity *capacity, const Bus__Resources *requested);

/* ERROR_INVALID, naming the field, for a size that the operator does not allow. */
int capacity_check_size(const struct capacity *capacity, const Bus__Resources *size, struct error *err);

/* Both give ERROR_CAPACITY if one more VM of that size does not fit. */
int capacity_check_share(struct capacity *capacity, struct share share, struct error *err);
int capacity_take(struct capacity *capacity, struct share share, struct error *err);

/* For a VM that already runs, whether it fits or not. */
void capacity_force(struct capacity *capacity, struct share share);
void capacity_give_back(struct capacity *capacity, struct share share);

/* An offer (CreateRequest.placement) that was refused stays refused, with ERROR_CAPACITY, though there is room now. */
void capacity_note_refusal(struct capacity *capacity, uint64_t placement);
int capacity_check_offer(struct capacity *capacity, uint64_t placement, struct error *err);

/* Fills in the report's memory and counts, and its `largest` and `defaults`, which must point somewhere. */
void capacity_describe(struct capacity *capacity, Bus__Host *report);
