/* DIR/berth.ini and the BERTH_<SECTION>_<KEY> variables, as far as the host's commands read them. */
#pragma once

#include "cli/host/site.h"
#include "lib/config.h"

struct host_settings {
    uint64_t pool_mib;
    uint64_t log_mib;
    uint64_t timeout_ms;

    /* The services' own. */
    const char *host_name;
    const char *images_dir;
    const char *driver;
    const char *qemu;
    const char *firecracker;
    const char *jailer;
    bool allow_emulation;
    bool allow_unfiltered_vmm;

    const char *reserved; /* Stays empty: the keys that `berth up` sets itself are refused. */
    struct config *config;
};

/* After a failure the settings can still be read, and may hold their defaults. */
int host_settings_load(const struct site *site, struct host_settings *settings, struct error *err);
void host_settings_clear(struct host_settings *settings);

/* Has every service check its own keys. One that is missing is for checks_run() to report. */
int host_settings_check(const struct site *site, struct error *err);

/* Copies the file into the run directory, so that an edit cannot break a service's restart. A DIR that has none gets
 * one that holds only comments. */
int host_settings_freeze(const struct site *site, struct error *err);
