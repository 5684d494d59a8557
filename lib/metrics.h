/* Figures for Prometheus. Declare each as a static `struct metric`; it is shown from its first use on. Any thread may
 * use one. Label values must be our own words, never a client's: each makes a series that lasts. */
#pragma once

#include "lib/buffer.h"

enum metric_type { METRIC_COUNTER, METRIC_GAUGE, METRIC_HISTOGRAM };

#define METRIC_LABELS_MAX 2

struct metric {
    const char *name;
    enum metric_type type;
    const char *help;
    const char *labels[METRIC_LABELS_MAX];

    struct series *series;
    struct metric *next;
};

/* `first` and `second` are the values of its labels, and NULL where it has none. */
void metric_add(struct metric *metric, const char *first, const char *second, double amount);
void metric_set(struct metric *metric, const char *first, const char *second, double value);
void metric_observe(struct metric *histogram, const char *first, const char *second, double seconds);

/* Has the function set its gauges before each scrape. */
void metrics_on_scrape(void (*refresh)(void *context), void *context);

/* Appends Prometheus's text format. Returns 0 or -ENOMEM. */
int metrics_render(struct buffer *out);
