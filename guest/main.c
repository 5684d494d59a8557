/* berth-daemon: PID 1 in every sandbox, and the only way from the platform into it. */
#include "guest/boot/boot.h"
#include "guest/core/chore.h"
#include "guest/dispatch.h"
#include "guest/inspect/helper.h"
#include "guest/link/uplink.h"
#include "guest/process/task.h"
#include "guest/system/counters.h"
#include "guest/system/identity.h"
#include "guest/system/trust.h"
#include "lib/log.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <termios.h>

/* Blocks of output and frames are used again from the heap, instead of being mapped and faulted in each time. */
#define MMAP_THRESHOLD_BYTES (1024 * 1024)
#define TRIM_THRESHOLD_BYTES (4 * 1024 * 1024)

static int prepare_process(struct error *err)
{
    umask(022);
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
    mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES);

    /* Blocked and not ignored, which commands would inherit. The kernel shields PID 1 from all other signals, and
     * from its killer of processes when memory runs out. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGPIPE);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    int r = event_loop_init();
    if (r >= 0)
        r = chores_init();
    return r < 0 ? error_errno(err, r, "cannot make the event loop") : 0;
}

static int serve(uplink_call_fn *dispatch, struct error *err)
{
    int r = uplink_open(dispatch, err);
    if (r < 0)
        return r;
    while (r >= 0)
        r = event_loop_turn();
    return error_errno(err, r, "the event loop failed");
}

static int serve_sandbox(struct error *err)
{
    feeds_init(meminfo_bytes("MemTotal:"));
    return serve(dispatch_frame, err);
}

static int serve_as_helper(struct error *err)
{
    return serve(helper_dispatch, err);
}

typedef int boot_step(struct error *err);

int main(void)
{
    static boot_step *const sandbox_steps[] = {
        boot_devices,  boot_root,  boot_system, boot_network,  prepare_process,
        identity_init, trust_init, tasks_init,  serve_sandbox, NULL,
    };
    static boot_step *const helper_steps[] = { boot_devices, helper_boot, prepare_process, serve_as_helper, NULL };

    log_init("berth-daemon", LOG_LEVEL_INFO, log_print_text);
    if (getpid() != 1) {
        log_error("this program is the first process of a sandbox, and cannot be run by hand");
        return EXIT_FAILURE;
    }
    struct error err = { 0 };
    for (boot_step *const *step = helper_is_wanted() ? helper_steps : sandbox_steps; *step; step++)
        if ((*step)(&err) < 0)
            break;

    /* The kernel panics when PID 1 exits, and the worker reports what is on the console. */
    log_error("%s", err.message);
    (void)tcdrain(STDERR_FILENO);
    return EXIT_FAILURE;
}
