/* The memory and the places that sandboxes with a VM have taken. The scheduler only guesses: this decides. */
#pragma once

#include "proto/records.pb-c.h"
#include "services/vmm-worker/settings.h"

struct capacity;

/* NULL without memory. */
struct capacity *capacity_new(const struct worker_settings *settings);

/* The request, with the operator's defaults where it gives nothing. It may be NULL. */
Bus__Resources capacity_fill_size(const struct capacity *capacity, const Bus__Resources *requested);

/* ERROR_INVALID, naming the field, for a size that the operator does not allow. */
int capacity_check_size(const struct capacity *capacity, const Bus__Resources *size, struct error *err);

/* Both give ERROR_CAPACITY if one more VM of that size does not fit. */
int capacity_check_room(struct capacity *capacity, unsigned memory_mib, struct error *err);
int capacity_reserve(struct capacity *capacity, unsigned memory_mib, struct error *err);

/* For a VM that already runs, whether it fits or not. */
void capacity_adopt(struct capacity *capacity, unsigned memory_mib);
void capacity_release(struct capacity *capacity, unsigned memory_mib);

/* Fills in the report's memory and counts, and its `largest` and `defaults`, which must point somewhere. */
void capacity_describe(struct capacity *capacity, Bus__Host *report);
