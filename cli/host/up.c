#include "cli/host/access.h"
#include "cli/host/cgroups.h"
#include "cli/host/checks.h"
#include "cli/host/environment.h"
#include "cli/host/host.h"
#include "cli/host/port.h"
#include "cli/host/profiles.h"
#include "cli/host/stack.h"
#include "cli/host/state.h"
#include "cli/output/print.h"
#include "cli/output/report.h"
#include "lib/audit_chain.h"
#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "proto/records.pb-c.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#define DEFAULT_PORT 8080
#define DEFAULT_TENANT "default"
#define PORT_NOT_GIVEN (-1)
#define AUDIT_KEY_FILE_MAX_BYTES 4096

struct up {
    struct site site;
    struct host_settings settings;
    struct access access;
    int asked_port;
    bool is_new; /* This command starts the services. */
};

static int port_choose(struct up *up, struct error *err)
{
    if (up->asked_port > 0) {
        up->access.port = (uint16_t)up->asked_port;
        int r = port_reserve(up->access.port);
        return r < 0 ? error_errno(err, r, "cannot listen on 127.0.0.1:%d (choose another --port)", up->asked_port) : 0;
    }

    if (up->asked_port == PORT_NOT_GIVEN) {
        up->access.port = up->access.port ? up->access.port : DEFAULT_PORT;
        if (port_reserve(up->access.port) == 0)
            return 0;
        report("port %u is taken, so another is used", up->access.port);
    }
    int r = port_reserve_any(&up->access.port);
    return r < 0 ? error_errno(err, r, "cannot find a free port on 127.0.0.1") : 0;
}

/* VMs that a killed supervisor left keep their mounts and namespaces, for the worker to adopt. */
static int leftovers_clear(struct site *site, struct error *err)
{
    if (!site->is_claimed)
        return 0;
    int r = cgroups_expose(site, err);
    if (r < 0)
        return r;
    return cgroups_hold_vms(site) ? stack_stop(site, err) : stack_remove(site, err);
}

static int start(struct up *up, struct error *err)
{
    struct site *site = &up->site;
    if (isatty(STDERR_FILENO))
        report("starting in %s%s", site->dir, up->access.port ? "" : "; the first time, the template has to boot once");
    int r = site->is_claimed ? 0 : site_claim(site, err);
    if (r == 0)
        r = cgroups_expose(site, err);
    if (r == 0)
        r = port_choose(up, err);
    if (r == 0)
        r = access_save(site, &up->access, err);
    if (r == 0)
        r = host_settings_freeze(site, err);
    if (r == 0)
        r = environment_prepare(site, &up->settings, up->access.port, err);
    if (r == 0)
        r = stack_start(site, &up->settings, err);
    /* Last, so that the tools are asked while the services start. */
    if (r == 0)
        profiles_write(site, &up->settings);
    return r;
}

static int host_read(struct bus *bus, Bus__Host **out, struct error *err)
{
    int r = bucket_get(bus, BUCKET_HOSTS, environment_host_name(), &bus__host__descriptor, out, NULL, err);
    return r < 0 ? error_wrap(err, r, "cannot read the worker's report") : 0;
}

/* A `down` that was cut short leaves a worker that starts no VM until it is restarted. */
static int worker_revive(const struct up *up, struct deadline deadline, struct error *err)
{
    int r = stack_end_unit(&up->site, UNIT_WORKER, err);
    return r < 0 ? r : stack_await(&up->site, UNIT_WORKER, false, deadline, err);
}

/* The worker's own copy is in a directory that only root can enter. */
static int audit_key_publish(const struct site *site, struct error *err)
{
    struct path source = site_path(site, "state/%s/" AUDIT_PUBLIC_KEY_FILE, units[UNIT_WORKER].state);
    CLEANUP(freep) char *key = NULL;
    size_t size = 0;
    int r = fs_read(source.text, AUDIT_KEY_FILE_MAX_BYTES, &key, &size);
    if (r == 0)
        r = fs_replace(site_path(site, AUDIT_PUBLIC_KEY_FILE).text, key, size, 0644);
    return r < 0 ? error_errno(err, r, "cannot copy %s", source.text) : 0;
}

static void summary_print(const struct up *up, const Bus__Host *host)
{
    progress_clear();
    print_line("Berth is %s at http://127.0.0.1:%u", up->is_new ? "up" : "already up", up->access.port);
    const char *rest = strchrnul(host->driver_reason, '\n');
    print_line("Driver: %s (%s): %.*s", host->driver, host->accel, (int)(rest - host->driver_reason),
               host->driver_reason);
    for (; *rest; rest = strchrnul(rest + 1, '\n'))
        print_line("%.*s", (int)strcspn(rest + 1, "\n"), rest + 1);
    if (strcmp(host->accel, "kvm") != 0)
        print_line("Warning: " EMULATION_WARNING);
    if (!up->is_new)
        print_line("Changed settings take effect after `berth down` and `berth up`.");

    struct path option = site_option(&up->site);
    if (option.text[0])
        print_line("Point clients at it with: eval \"$(berth env%s)\"", option.text);
}

static int finish(const struct up *up, struct error *err)
{
    struct deadline deadline = deadline_in(up->settings.timeout_ms);
    CLEANUP(bus_freep) struct bus *bus = NULL;
    CLEANUP(message_freep) Bus__Host *host = NULL;
    int r = stack_await(&up->site, UNIT_COUNT - 1, up->is_new, deadline, err);
    if (r == 0)
        r = environment_connect(deadline, &bus, err);
    if (r == 0)
        r = buckets_open(bus, deadline, err);
    if (r == 0)
        r = access_register(bus, &up->access, DEFAULT_TENANT, true, deadline, err);
    if (r == 0)
        r = host_read(bus, &host, err);
    if (r == 0 && !host->accepting)
        r = worker_revive(up, deadline, err);
    if (r == 0)
        r = audit_key_publish(&up->site, err);
    if (r == 0)
        summary_print(up, host);
    return r;
}

static int up_again(struct up *up, struct error *err)
{
    const struct site *site = &up->site;
    if (!state_exists(site) || up->access.port == 0)
        return error_set(err, -ESTALE, "files were removed from %s while it was up: run `berth down%s` first",
                         site->dir, site_option(site).text);
    if (up->asked_port > 0 && up->asked_port != up->access.port)
        return error_refuse(err, ERROR_CONFLICT, "Berth is already up on port %u: run `berth down%s` first",
                            up->access.port, site_option(site).text);

    int r = access_save(site, &up->access, err);
    if (r == 0)
        r = environment_load(site, err);
    return r < 0 ? r : finish(up, err);
}

static int up_anew(struct up *up, struct error *err)
{
    up->is_new = true;
    int r = leftovers_clear(&up->site, err);
    if (r < 0)
        return r;
    bool has_old_vms = up->site.is_claimed;

    /* The supervisor will take this lock. Trying it now refuses before anything is touched. */
    int state_fd = -1;
    r = state_lock(&up->site, &state_fd, err);
    closep(&state_fd);
    if (r < 0)
        return r;

    /* From here on a stop signal is a failure like any other, which stack_await() reports. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGPIPE);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    r = start(up, err);
    if (r == 0)
        r = finish(up, err);
    if (r == 0 || !up->site.is_claimed)
        return r;

    struct error undo = { 0 };
    if ((has_old_vms ? stack_stop(&up->site, &undo) : stack_remove(&up->site, &undo)) < 0)
        report("%s", undo.message);
    return r;
}

static int port_parse(const char *text, int *out, struct error *err)
{
    uint64_t port = 0;
    if (text && text_to_u64(text, UINT16_MAX, &port) < 0)
        return error_refuse(err, ERROR_INVALID, "--port: \"%s\" is not a number from 0 to %d", text, UINT16_MAX);
    *out = text ? (int)port : PORT_NOT_GIVEN;
    return 0;
}

static void finding_show(const struct finding *finding, void *context)
{
    (void)context;
    /* Warnings are mostly about drivers, of which the summary tells once the worker has chosen. */
    if (finding->verdict == VERDICT_PROBLEM)
        finding_print(finding, stderr);
}

static int host_check(const struct up *up, struct error *err)
{
    if (checks_run(&up->site, &up->settings, finding_show, NULL) > 0)
        return error_refuse(err, ERROR_PRECONDITION, "this host cannot run Berth until the problems above are fixed");
    return 0;
}

static int up_run(struct up *up, struct error *err)
{
    /* Nothing is written before the settings and the host are known to be good. */
    int r = host_settings_load(&up->site, &up->settings, err);
    if (r == 0)
        r = host_settings_check(&up->site, err);
    if (r == 0 && !stack_is_supervised(&up->site))
        r = host_check(up, err);
    if (r < 0)
        return r;

    r = fs_make_directories(up->site.dir, 0755);
    if (r < 0)
        return error_errno(err, r, "cannot make %s", up->site.dir);

    CLEANUP(closep) int lock = -1;
    r = site_lock(&up->site, &lock, err);
    if (r == 0)
        r = access_load_or_new(&up->site, &up->access, err);
    if (r < 0)
        return r;
    return stack_is_supervised(&up->site) ? up_again(up, err) : up_anew(up, err);
}

int host_up(const char *dir, const char *port, struct error *err)
{
    struct up up = { 0 };
    int r = port_parse(port, &up.asked_port, err);
    if (r == 0)
        r = site_find(dir, &up.site, err);
    if (r == 0)
        r = site_require_root(&up.site, "up", err);
    if (r < 0)
        return r;

    umask(022);
    r = up_run(&up, err);
    host_settings_clear(&up.settings);
    return r;
}
