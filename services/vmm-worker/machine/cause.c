/* Gathers the evidence of a VMM's end. */
#include "services/vmm-worker/host/console.h"
#include "services/vmm-worker/machine/ending.h"
#include "services/vmm-worker/machine/internal.h"

/* A dying VMM's sockets close a moment before its process ends. */
#define DYING_MS 500
#define CONSOLE_TAIL_BYTES 16384

const char *slot_find_cause(const struct slot *slot, int exit_code, struct error *cause)
{
    char console[CONSOLE_TAIL_BYTES];
    struct cgroup_usage usage = { 0 };
    console_read(slot, console, sizeof console);
    (void)cgroup_read_usage(slot->cgroup, &usage, cause);
    return ending_explain(&(struct ending){ exit_code, usage.oom_kills, console }, cause);
}

bool machine_has_ended(struct machine *machine, const char **reason, struct error *cause)
{
    const struct process *process = &machine->vm->process;
    if (!process_wait(process, deadline_in(0)))
        return false;
    *reason = slot_find_cause(&machine->slot, process_exit_code(process), cause);
    return true;
}

int machine_explain(struct machine *machine, int result, struct error *err)
{
    if (result >= 0)
        return result;
    /* Without a VM, the driver failed to start one and has ended its process. */
    if (machine->vm && !process_wait(&machine->vm->process, deadline_in(result == -ETIMEDOUT ? 0 : DYING_MS)))
        return result;

    struct error failure = *err;
    struct error cause = { 0 };
    int exit_code = machine->vm ? process_exit_code(&machine->vm->process) : -1;
    const char *reason = slot_find_cause(&machine->slot, exit_code, &cause);
    error_set(err, result, "%s; %s", failure.message, cause.message);
    error_add_detail(err, "reason", reason);
    return result;
}
