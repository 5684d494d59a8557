#include "cli/host/environment.h"

#include "cli/host/unit.h"
#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <stdarg.h>
#include <string.h>

#define FILE_NAME "environment"
/* Less than the supervisor waits for a service to stop. */
#define STOP_TIMEOUT "2s"
#define FILE_MAX_BYTES ((size_t)4 << 20)

static bool is_for_services(const char *entry)
{
    if (text_after(entry, "BERTH_"))
        return !text_after(entry, "BERTH_API_KEY=");
    return text_after(entry, "PATH=") || text_after(entry, "TZ=") || text_after(entry, "TERM=");
}

/* The form of /proc/PID/environ: each entry ends with a NUL. */
static int entries_pack(struct buffer *out)
{
    for (char **entry = environ; entry && *entry; entry++)
        if (is_for_services(*entry) && buffer_append(out, *entry, strlen(*entry) + 1) < 0)
            return -ENOMEM;
    return 0;
}

static int entries_install(char *entries, size_t size)
{
    clearenv();
    for (size_t at = 0; at < size;) {
        char *value = entries + at;
        at += strlen(value) + 1;
        const char *name = strsep(&value, "=");
        if (value && setenv(name, value, 1) < 0)
            return -errno;
    }
    return 0;
}

__attribute__((format(printf, 2, 3))) static bool set(const char *name, const char *format, ...)
{
    char value[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    return setenv(name, value, 1) == 0;
}

int environment_prepare(const struct site *site, const struct host_settings *settings, uint16_t api_port,
                        struct error *err)
{
    bool is_set =
        set("BERTH_HOST_NAME", "%s", settings->host_name) && set("BERTH_HOST_RUN_DIR", "%s", site->run_dir) &&
        set("BERTH_HOST_STOP_TIMEOUT", "%s", STOP_TIMEOUT) && set("BERTH_API_LISTEN", "127.0.0.1:%u", api_port) &&
        set("BERTH_BROKER_STATE_DIR", "%s/state/%s", site->run_dir, units[UNIT_BROKER].state) &&
        set("BERTH_WORKER_STATE_DIR", "%s/state/%s", site->run_dir, units[UNIT_WORKER].state) &&
        set("BERTH_WORKER_POOL_DIR", "%s/state/pool", site->run_dir) &&
        set("BERTH_API_PROFILES_DIR", "%s/profiles", site->run_dir) &&
        set("BERTH_GATEWAY_UID_BASE", "%u", site->proxy_uid_base) && set("BERTH_WORKER_CGROUP", "%s", site->cgroup) &&
        set("BERTH_WORKER_UID_BASE", "%u", site->vm_uid_base) &&
        set("BERTH_WORKER_ALLOW_EMULATION", "%s", settings->allow_emulation ? "yes" : "no") &&
        set("BERTH_WORKER_ALLOW_UNFILTERED_VMM", "%s", settings->allow_unfiltered_vmm ? "yes" : "no");
    return is_set ? 0 : error_no_memory(err);
}

int environment_save(const struct site *site, uint16_t bus_port, const char *bus_password, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer entries = { 0 };
    if (!set("BERTH_BUS_URL", "nats://127.0.0.1:%u", bus_port) || !set("BERTH_BUS_PASSWORD", "%s", bus_password) ||
        entries_pack(&entries) < 0)
        return error_no_memory(err);
    int r = fs_replace(site_run_path(site, FILE_NAME).text, entries.data, entries.size, 0600);
    return r < 0 ? error_errno(err, r, "cannot write in %s", site->run_dir) : 0;
}

int environment_load(const struct site *site, struct error *err)
{
    struct path path = site_run_path(site, FILE_NAME);
    CLEANUP(freep) char *entries = NULL;
    size_t size;
    int r = fs_read(path.text, FILE_MAX_BYTES, &entries, &size);
    if (r == 0)
        r = entries_install(entries, size);
    return r < 0 ? error_errno(err, r, "cannot read %s", path.text) : 0;
}

static const char *get(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

int environment_connect(struct deadline deadline, struct bus **out, struct error *err)
{
    return bus_connect(&(struct bus_access){ get("BERTH_BUS_URL"), get("BERTH_BUS_PASSWORD") }, deadline, out, err);
}

const char *environment_host_name(void)
{
    return get("BERTH_HOST_NAME");
}
