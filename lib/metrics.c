#include "lib/metrics.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#define REFRESHERS_MAX 8
#define VALUE_SIZE 40

static const double bounds_s[] = { 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, INFINITY };

struct series {
    struct series *next;
    char values[METRIC_LABELS_MAX][VALUE_SIZE];
    double value; /* Of a histogram, the sum. */
    uint64_t counts[ARRAY_SIZE(bounds_s)];
};

static struct {
    pthread_mutex_t lock;
    struct metric *metrics;
    atomic_size_t refresher_count;
    struct refresher {
        void (*refresh)(void *context);
        void *context;
    } refreshers[REFRESHERS_MAX];
} all = { PTHREAD_MUTEX_INITIALIZER };

/* NULL without memory. The lock is held. */
static struct series *series_find(struct metric *metric, const char *first, const char *second)
{
    first = first ? first : "";
    second = second ? second : "";
    for (struct series *series = metric->series; series; series = series->next)
        if (strcmp(series->values[0], first) == 0 && strcmp(series->values[1], second) == 0)
            return series;

    assert(strlen(first) < VALUE_SIZE && strlen(second) < VALUE_SIZE);
    struct series *series = calloc(1, sizeof(*series));
    if (!series)
        return NULL;
    text_copy(series->values[0], VALUE_SIZE, first);
    text_copy(series->values[1], VALUE_SIZE, second);
    if (!metric->series) {
        metric->next = all.metrics;
        all.metrics = metric;
    }
    series->next = metric->series;
    return metric->series = series;
}

void metric_add(struct metric *metric, const char *first, const char *second, double amount)
{
    LOCK_SCOPE(&all.lock);
    struct series *series = series_find(metric, first, second);
    if (series)
        series->value += amount;
}

void metric_set(struct metric *metric, const char *first, const char *second, double value)
{
    LOCK_SCOPE(&all.lock);
    struct series *series = series_find(metric, first, second);
    if (series)
        series->value = value;
}

void metric_observe(struct metric *histogram, const char *first, const char *second, double seconds)
{
    LOCK_SCOPE(&all.lock);
    struct series *series = series_find(histogram, first, second);
    if (!series)
        return;
    series->value += seconds;
    for (size_t i = 0; i < ARRAY_SIZE(bounds_s); i++)
        series->counts[i] += seconds <= bounds_s[i];
}

void metrics_on_scrape(void (*refresh)(void *context), void *context)
{
    LOCK_SCOPE(&all.lock);
    assert(all.refresher_count < REFRESHERS_MAX);
    all.refreshers[all.refresher_count] = (struct refresher){ refresh, context };
    all.refresher_count++;
}

/* `bound` is the value of a histogram's last label, or NULL. */
static int sample_render(const struct metric *metric, const struct series *series, const char *suffix,
                         const char *bound, double value, struct buffer *out)
{
    char labels[256] = "";
    for (size_t i = 0; i < METRIC_LABELS_MAX && metric->labels[i]; i++)
        text_format(strchr(labels, '\0'), sizeof(labels) - strlen(labels), ",%s=\"%s\"", metric->labels[i],
                    series->values[i]);
    if (bound)
        text_format(strchr(labels, '\0'), sizeof(labels) - strlen(labels), ",le=\"%s\"", bound);
    return *labels ? buffer_printf(out, "%s%s{%s} %.15g\n", metric->name, suffix, labels + 1, value)
                   : buffer_printf(out, "%s%s %.15g\n", metric->name, suffix, value);
}

static int series_render(const struct metric *metric, const struct series *series, struct buffer *out)
{
    if (metric->type != METRIC_HISTOGRAM)
        return sample_render(metric, series, "", NULL, series->value, out);
    for (size_t i = 0; i < ARRAY_SIZE(bounds_s); i++) {
        char bound[16] = "+Inf";
        if (isfinite(bounds_s[i]))
            text_format(bound, sizeof(bound), "%g", bounds_s[i]);
        if (sample_render(metric, series, "_bucket", bound, (double)series->counts[i], out) < 0)
            return -ENOMEM;
    }
    int r = sample_render(metric, series, "_sum", NULL, series->value, out);
    size_t last = ARRAY_SIZE(bounds_s) - 1;
    return r < 0 ? r : sample_render(metric, series, "_count", NULL, (double)series->counts[last], out);
}

int metrics_render(struct buffer *out)
{
    static const char *const type_names[] = { "counter", "gauge", "histogram" };
    for (size_t i = 0; i < all.refresher_count; i++)
        all.refreshers[i].refresh(all.refreshers[i].context);

    LOCK_SCOPE(&all.lock);
    int r = 0;
    for (const struct metric *metric = all.metrics; r == 0 && metric; metric = metric->next) {
        r = buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                          type_names[metric->type]);
        for (const struct series *series = metric->series; r == 0 && series; series = series->next)
            r = series_render(metric, series, out);
    }
    return r;
}
