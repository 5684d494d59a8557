/* The parts of a worker, as they find one another. There is one, and it lasts as long as the process. */
#pragma once

#include "lib/bus.h"
#include "services/vmm-worker/settings.h"
#include "services/vmm-worker/snapshot/tiers.h"
#include "services/vmm-worker/template/manifest.h"

#include <stdatomic.h>

struct worker {
    const struct worker_settings *settings;
    struct tiers tiers;
    const char *host_name;
    struct bus *bus;
    struct db *db;
    struct blob_store *blobs;

    struct machines *_Atomic machines; /* NULL until the VMs of an earlier worker are adopted. */
    char driver[16];
    char accel[16];
    char compatibility[COMPATIBILITY_SIZE];

    struct registry *registry;
    struct capacity *capacity;
    struct alarms *alarms;
    struct workqueue *pool; /* Runs the sandboxes' runners, and chores. */
    struct workqueue *uploaders;
    struct sweep *sweep;
    struct janitor *janitor;
    struct outbox *outbox;
    struct report *report;
    struct polls *polls;
    struct audit *audit;
    struct helpers *helpers;
    struct listings *listings;
    struct views *views;
    struct standings *standings;
    struct bookkeeper *bookkeeper;

    /* Requests are accepted before this is set, but nothing runs: the sweep at start would take what it made. */
    atomic_bool is_started;
    atomic_bool is_evacuating;
    atomic_bool is_stopping;
    atomic_bool is_cordoned;
    atomic_uint rolling_count;      /* Sandboxes that are taking a rolling snapshot. */
    atomic_uint operation_count;    /* That are running. */
    atomic_uint upload_count;       /* In the background. */
    pthread_mutex_t admission_lock; /* Makes checking and adding a new sandbox one act. */
};
