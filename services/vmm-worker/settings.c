#include "services/vmm-worker/settings.h"

#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/labels.h"
#include "services/vmm-worker/snapshot/tiers.h"

#include <string.h>

#define FIELD(field) offsetof(struct worker_settings, field)

static const char *const drivers[] = { "auto", "firecracker", "qemu", "qemu-kvm", "qemu-tcg", NULL };

static int check_tiers(const char *text, struct error *err)
{
    return tiers_parse(text, &(struct tiers){ 0 }, err);
}

/* It goes into a VMM's options, where a comma would start another. */
static int check_baseline(const char *text, struct error *err)
{
    if (text[0] && !name_is_valid(text))
        return error_refuse(err, ERROR_INVALID, "expected a QEMU CPU model or a Firecracker CPU template, by name");
    if (strcmp(text, "host") == 0 || strcmp(text, "max") == 0 || strcmp(text, "None") == 0)
        return error_refuse(err, ERROR_INVALID, "%s differs from host to host, so it is no baseline", text);
    return 0;
}

static const struct config_key keys[] = {
    { "state_dir", CONFIG_TEXT, FIELD(state_dir), .fallback = "/var/lib/berth/worker" },
    { "pool_dir", CONFIG_TEXT, FIELD(pool_dir), .fallback = "/var/lib/berth/pool" },
    { "images_dir", CONFIG_TEXT, FIELD(images_dir), .fallback = "/var/cache/berth/images" },
    { "cgroup", CONFIG_TEXT, FIELD(cgroup), .fallback = "berth-vms" },
    { "uid_base", CONFIG_NUMBER, FIELD(uid_base), "1879048192", .min = 1000, .max = INT32_MAX - 65536 },

    { "driver", CONFIG_CHOICE, FIELD(driver), "auto", .choices = drivers },
    { "qemu", CONFIG_TEXT, FIELD(qemu), .fallback = "qemu-system-x86_64" },
    { "firecracker", CONFIG_TEXT, FIELD(firecracker), .fallback = "firecracker" },
    { "jailer", CONFIG_TEXT, FIELD(jailer), .fallback = "jailer" },
    { "kernel_arguments", CONFIG_TEXT, FIELD(kernel_arguments), .fallback = "" },
    { "cpu_baseline", CONFIG_TEXT, FIELD(cpu_baseline), "", .check = check_baseline },
    { "allow_emulation", CONFIG_FLAG, FIELD(allow_emulation), .fallback = "no" },
    { "allow_unfiltered_vmm", CONFIG_FLAG, FIELD(allow_unfiltered_vmm), .fallback = "no" },

    { "warm_pool", CONFIG_NUMBER, FIELD(warm_pool), "2", .max = 1024 },
    { "template_sizes", CONFIG_NUMBER, FIELD(template_sizes), "8", .min = 1, .max = 256 },
    { "pool_reserve_mib", CONFIG_NUMBER, FIELD(pool_reserve_mib), "256", .max = 1 << 20 },

    { "memory_mib", CONFIG_NUMBER, FIELD(memory_mib), "0", .max = 1 << 30 },
    { "memory_overcommit_percent", CONFIG_NUMBER, FIELD(memory_overcommit_percent), "100", .min = 1, .max = 1000 },
    { "cpu_overcommit_percent", CONFIG_NUMBER, FIELD(cpu_overcommit_percent), "0", .max = 100000 },
    { "labels", CONFIG_TEXT, FIELD(labels), "", .check = labels_check },
    { "max_sandboxes", CONFIG_NUMBER, FIELD(max_sandboxes), "1000", .min = 1, .max = 16000 },
    { "max_vcpu", CONFIG_NUMBER, FIELD(max_vcpu), "32", .min = 1, .max = 32 },
    { "max_memory_mib", CONFIG_NUMBER, FIELD(max_memory_mib), "8192", .min = 128, .max = 1 << 20 },
    { "max_disk_mib", CONFIG_NUMBER, FIELD(max_disk_mib), "131072", .min = 1, .max = 131072 },
    { "default_vcpu", CONFIG_NUMBER, FIELD(default_vcpu), "1", .min = 1, .max = 32 },
    { "default_memory_mib", CONFIG_NUMBER, FIELD(default_memory_mib), "1024", .min = 128, .max = 1 << 20 },
    { "default_disk_mib", CONFIG_NUMBER, FIELD(default_disk_mib), "10240", .min = 1, .max = 131072 },
    { "disk_rate_mib", CONFIG_NUMBER, FIELD(disk_rate_mib), "0", .max = 1 << 20 },
    { "network_rate_mib", CONFIG_NUMBER, FIELD(network_rate_mib), "0", .max = 1 << 20 },
    { "helpers", CONFIG_NUMBER, FIELD(helpers), "4", .min = 1, .max = 32 },
    { "helper_timeout", CONFIG_DURATION, FIELD(helper_timeout_ms), .fallback = "1h" },

    { "rolling", CONFIG_FLAG, FIELD(rolling), .fallback = "no" },
    { "snapshot_tiers", CONFIG_TEXT, FIELD(snapshot_tiers), TIERS_DEFAULT, .check = check_tiers },
    { "max_snapshots", CONFIG_NUMBER, FIELD(max_snapshots), "256", .max = 1 << 16 },
    { "recoveries", CONFIG_NUMBER, FIELD(recoveries), "3", .max = 1000 },
    { "recovery_window", CONFIG_DURATION, FIELD(recovery_window_ms), .fallback = "10m" },
    { "checkpoint_interval", CONFIG_DURATION, FIELD(checkpoint_interval_ms), .fallback = "5m" },
    { "transfer_timeout", CONFIG_DURATION, FIELD(transfer_timeout_ms), .fallback = "30m" },

    { "idle_pause", CONFIG_DURATION, FIELD(idle_pause_ms), .fallback = "10m" },
    { "idle_timeout", CONFIG_DURATION, FIELD(idle_timeout_ms), .fallback = "6h" },
    { "idle_cpu_percent", CONFIG_NUMBER, FIELD(idle_cpu_percent), "5", .min = 1, .max = 3200 },
    { "history", CONFIG_DURATION, FIELD(history_ms), .fallback = "2d" },
    { "audit_retention", CONFIG_DURATION, FIELD(audit_retention_ms), .fallback = "30d" },
    { "audit_records", CONFIG_NUMBER, FIELD(audit_records), "100000", .min = 1, .max = 1 << 30 },
    { "connection_records", CONFIG_NUMBER, FIELD(connection_records), "10000000", .min = 1, .max = 1 << 30 },
    { "session_life", CONFIG_DURATION, FIELD(session_life_ms), .fallback = "24h" },
    { "token_life", CONFIG_DURATION, FIELD(token_life_ms), .fallback = "5m" },
    { "step_timeout", CONFIG_DURATION, FIELD(step_timeout_ms), .fallback = "2m" },
};

struct config_section worker_settings_section(struct worker_settings *settings)
{
    return (struct config_section){ "worker", keys, ARRAY_SIZE(keys), settings };
}
