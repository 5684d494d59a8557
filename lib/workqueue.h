/* A bounded pool of threads, started as they are needed, with a bounded queue before it. */
#pragma once

#include <stddef.h>

struct workqueue;

/* NULL without memory. */
struct workqueue *workqueue_new(size_t threads_max, size_t queued_max);

/* Returns -EAGAIN when the queue is full. */
int workqueue_submit(struct workqueue *queue, void (*run)(void *argument), void *argument);

/* The same for a tenant, or with "" for none. Tenants take turns, and each gets its fair share (lib/fair_share.h) of
 * the threads and of the queue. -EBUSY: it has its share of the queue. */
int workqueue_submit_for(struct workqueue *queue, const char *tenant, void (*run)(void *argument), void *argument);

/* Finishes what was submitted. */
void workqueue_free(struct workqueue *queue);
