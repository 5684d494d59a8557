#include "guest/system/usage.h"

#include "guest/process/task.h"
#include "guest/system/counters.h"
#include "lib/cleanup.h"
#include "lib/fs.h"

#include <sys/param.h>
#include <sys/vfs.h>

#define SNMP_MAX_BYTES 16384

int serve_usage(struct call *call, struct error *err)
{
    (void)err;
    Guest__Usage usage = GUEST__USAGE__INIT;
    const struct task *task;
    TAILQ_FOREACH (task, tasks_live(), entry)
        usage.busy_commands += task_is_busy(task);
    /* A pause would strand a slow reader, whose reads wake nothing. */
    TAILQ_FOREACH (task, tasks_ended(), entry)
        usage.busy_commands += task->feed.has_been_read && !task->feed.has_sent_end && feed_is_being_read(&task->feed);
    uint64_t active_at_ms = MAX(tasks_last_exit_ms(), feeds_last_tunnelled_ms());
    if (active_at_ms)
        usage.quiet_ms = clock_monotonic_ms() - active_at_ms + 1;
    usage.pids_current = (uint32_t)command_groups_processes();
    usage.pids_max = (uint32_t)command_groups_processes_max();
    usage.commands_cpu_us = command_groups_cpu_us();
    usage.memory_total_bytes = meminfo_bytes("MemTotal:");
    usage.memory_used_bytes = usage.memory_total_bytes - meminfo_bytes("MemAvailable:");
    usage.memory_cached_bytes = meminfo_bytes("Cached:");
    struct statfs disk;
    if (statfs("/", &disk) == 0) {
        usage.disk_total_bytes = disk.f_blocks * (uint64_t)disk.f_bsize;
        usage.disk_used_bytes = (disk.f_blocks - disk.f_bfree) * (uint64_t)disk.f_bsize;
    }

    CLEANUP(freep) char *snmp = NULL;
    if (fs_read("/proc/net/snmp", SNMP_MAX_BYTES, &snmp, NULL) == 0) {
        usage.tcp_active = (uint32_t)counter_in_columns(snmp, "Tcp:", "CurrEstab");
        usage.tcp_opened = counter_in_columns(snmp, "Tcp:", "ActiveOpens");
    }

    Guest__Reply reply = GUEST__REPLY__INIT;
    reply.result_case = GUEST__REPLY__RESULT_USAGE;
    reply.usage = &usage;
    call_reply(call, &reply, NULL, 0);
    return 0;
}
