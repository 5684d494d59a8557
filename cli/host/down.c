#include "cli/host/cgroups.h"
#include "cli/host/environment.h"
#include "cli/host/host.h"
#include "cli/host/roster.h"
#include "cli/host/stack.h"
#include "cli/host/state.h"
#include "cli/output/print.h"
#include "cli/output/report.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

/* The bus and the mounts are in the supervisor's namespaces, which need not be the caller's. */
static int supervisor_join(const struct site *site, struct error *err)
{
    pid_t pid = roster_read(site, ROSTER_SUPERVISOR).pid;
    CLEANUP(closep) int supervisor = roster_open(site, ROSTER_SUPERVISOR);
    if (supervisor < 0)
        return 0;

    /* Joining a mount namespace leaves any chroot, so the supervisor's root is taken on too. */
    char path[32];
    (void)text_format(path, sizeof path, "/proc/%d/root", pid);
    CLEANUP(closep) int root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 || setns(supervisor, CLONE_NEWNET | CLONE_NEWNS) < 0 || fchdir(root) < 0 || chroot(".") < 0)
        return error_errno(err, -errno, "cannot enter the supervisor's namespaces");
    return 0;
}

static int evacuate(const struct site *site, const struct host_settings *settings, struct error *err)
{
    struct deadline deadline = deadline_in(settings->timeout_ms);
    bool is_new = !stack_is_supervised(site);
    int r = environment_load(site, err);
    if (r == 0 && is_new) {
        report("the supervisor is gone, so the services are started again to save the sandboxes");
        r = stack_stop(site, err);
        if (r == 0)
            r = stack_start(site, settings, err);
    }
    if (r == 0)
        r = stack_await(site, UNIT_WORKER, is_new, deadline, err);

    CLEANUP(bus_freep) struct bus *bus = NULL;
    if (r == 0)
        r = environment_connect(deadline, &bus, err);
    if (r < 0)
        return r;

    progress_show("Suspending the sandboxes");
    Bus__Empty request = BUS__EMPTY__INIT;
    return bus_call(bus, subject_of_worker(environment_host_name(), "evacuate").text, &request.base,
                    &bus__empty__descriptor, NULL, deadline, err);
}

static int sandboxes_save(const struct site *site, bool force, struct error *err)
{
    /* A mistake in the file must not keep Berth up. The defaults serve. */
    CLEANUP(host_settings_clear) struct host_settings settings = { 0 };
    (void)host_settings_load(site, &settings, &(struct error){ 0 });

    int r = evacuate(site, &settings, err);
    if (r == 0)
        return 0;
    if (force) {
        report("ending the VMs that were not suspended: %s", err->message);
        return 0;
    }

    report("cannot suspend every sandbox: %s", err->message);
    return error_set(err, r,
                     "Berth is still up. `berth down --force%s` ends those sandboxes' processes, and keeps their disks",
                     site_option(site).text);
}

int host_down(const char *dir, bool force, struct error *err)
{
    struct site site;
    int r = site_find(dir, &site, err);
    if (r == 0)
        r = site_require_root(&site, "down", err);
    if (r < 0)
        return r;
    umask(022);

    /* A directory that was removed while it was up has no lock, and nothing to lose. */
    bool has_state = state_exists(&site);
    CLEANUP(closep) int lock = -1;
    r = has_state ? site_lock(&site, &lock, err) : 0;
    if (r < 0)
        return r;
    if (!site.is_claimed) {
        print_line("Berth is not up in %s", site.dir);
        return 0;
    }

    r = supervisor_join(&site, err);
    if (r == 0)
        r = cgroups_expose(&site, err);
    if (r == 0 && (cgroups_hold_vms(&site) || roster_read(&site, units[UNIT_WORKER].name).is_ready))
        r = sandboxes_save(&site, force || !has_state, err);
    if (r == 0)
        r = stack_remove(&site, err);
    if (r < 0)
        return r;
    progress_clear();
    print_line("Berth is down");
    return 0;
}
