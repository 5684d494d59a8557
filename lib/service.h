/* What every service's main() does: flags, configuration, logging, the bus, readiness and stopping.
 *
 *   berth-NAME [--config FILE] [--check] [--user USER] [--help] [--version]
 *
 * --check only validates the configuration. --user names the user that an unprivileged service becomes. */
#pragma once

#include "lib/bus.h"
#include "lib/config.h"

#include <sys/types.h>

#define BERTH_VERSION "0.1.0"

/* A bad flag or configuration: starting again will not help. */
#define SERVICE_EXIT_CONFIG 78

enum service_kind { SERVICE_API, SERVICE_SCHEDULER, SERVICE_BROKER, SERVICE_WORKER, SERVICE_GATEWAY, SERVICE_KINDS };

struct service {
    enum service_kind kind;
    const char *name;
    struct bus_access bus_access;
    const char *host_name;     /* host.name */
    const char *run_dir;       /* host.run_dir: gone after a reboot */
    const char *lease;         /* host.lease, as it was written */
    uint64_t lease_ms;         /* 0 on a single host, which holds no lease and whose sandboxes never move. */
    uint64_t stop_timeout_ms;  /* host.stop_timeout */
    unsigned log_level;        /* log.level */
    unsigned log_format;       /* log.format */
    const char *probe_address; /* Its own key of [metrics]. */
    uid_t user;                /* 0 without --user */
    gid_t group;
    int probe_fd;
    int notify_fd;
    const char *config_path;
    struct config *config;
    struct bus *bus;
    _Atomic enum { SERVICE_STARTING, SERVICE_RUNNING, SERVICE_STOPPING } phase;
};

/* Reads the flags and the configuration, and blocks the stop signals: call it before any thread starts.
 * It exits for --help, --version, --check and errors. `section` is the service's own, or NULL. */
void service_init(struct service *service, enum service_kind kind, int argc, char **argv,
                  const struct config_section *section);

/* Reads some keys of another service's section, from the same file and environment. Call it before
 * service_confine(). */
int service_read_section(const struct service *service, const struct config_section *section, struct error *err);

/* Binds the monitors' port, becomes the user of --user for good, and gives up the capabilities and system calls that it
 * does not need. Call it before any thread starts. */
int service_confine(struct service *service, struct error *err);

/* Starts to answer monitors, connects service->bus and opens the buckets, waiting for the server if it is not there
 * yet. */
int service_connect(struct service *service, struct error *err);

/* Sends READY=1 to NOTIFY_SOCKET, as systemd defines it, then waits for SIGTERM or SIGINT and for the bus requests that
 * are under way. The service has until the returned deadline to finish whatever else it has begun. */
struct deadline service_run(struct service *service);

/* Ends the process; a negative result logs the error first. Services keep their state durable as they go and may
 * be killed at any moment, so there is nothing to unwind. */
_Noreturn void service_exit(int result, const struct error *err);
