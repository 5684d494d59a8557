#include "lib/names.h"

#include "lib/cleanup.h"

static const char *const states[] = {
    [BUS__SANDBOX__STATE__CREATING] = "creating",     [BUS__SANDBOX__STATE__STARTING] = "starting",
    [BUS__SANDBOX__STATE__RUNNING] = "running",       [BUS__SANDBOX__STATE__PAUSING] = "pausing",
    [BUS__SANDBOX__STATE__PAUSED] = "paused",         [BUS__SANDBOX__STATE__RESUMING] = "resuming",
    [BUS__SANDBOX__STATE__SUSPENDING] = "suspending", [BUS__SANDBOX__STATE__SUSPENDED] = "suspended",
    [BUS__SANDBOX__STATE__RESTORING] = "restoring",   [BUS__SANDBOX__STATE__STOPPING] = "stopping",
    [BUS__SANDBOX__STATE__STOPPED] = "stopped",       [BUS__SANDBOX__STATE__FAILED] = "failed",
    [BUS__SANDBOX__STATE__DELETING] = "deleting",     [BUS__SANDBOX__STATE__DELETED] = "deleted",
};

static const char *const actions[] = {
    [BUS__OPERATION__ACTION__CREATE] = "create",
    [BUS__OPERATION__ACTION__DELETE] = "delete",
    [BUS__OPERATION__ACTION__PAUSE] = "pause",
    [BUS__OPERATION__ACTION__SUSPEND] = "suspend",
    [BUS__OPERATION__ACTION__WAKE] = "wake",
    [BUS__OPERATION__ACTION__RESUME] = "resume",
    [BUS__OPERATION__ACTION__RESTORE] = "restore",
    [BUS__OPERATION__ACTION__STOP] = "stop",
    [BUS__OPERATION__ACTION__KILL] = "kill",
    [BUS__OPERATION__ACTION__START] = "start",
    [BUS__OPERATION__ACTION__UPDATE] = "update",
    [BUS__OPERATION__ACTION__SNAPSHOT] = "snapshot",
    [BUS__OPERATION__ACTION__CHECKPOINT] = "checkpoint",
    [BUS__OPERATION__ACTION__ROLLBACK] = "rollback",
    [BUS__OPERATION__ACTION__FORK] = "fork",
    [BUS__OPERATION__ACTION__ENABLE_SNAPSHOTS] = "enable_snapshots",
    [BUS__OPERATION__ACTION__DISABLE_SNAPSHOTS] = "disable_snapshots",
    [BUS__OPERATION__ACTION__RECOVER] = "recover",
};

const char *state_name(Bus__Sandbox__State state)
{
    return (size_t)state < ARRAY_SIZE(states) ? states[state] : "unknown";
}

const char *action_name(Bus__Operation__Action action)
{
    return (size_t)action < ARRAY_SIZE(actions) ? actions[action] : "unknown";
}
