#include "cli/host/settings.h"

#include "cli/host/pool.h"
#include "cli/host/subprocess.h"
#include "cli/host/unit.h"
#include "lib/cleanup.h"
#include "lib/fs.h"

#include <string.h>

#define FILE_NAME "berth.ini"
#define FILE_MAX_BYTES ((size_t)1 << 20)

static const char first_file[] = "; Berth's settings: see docs/configuration.md. They are read by `berth up`.\n"
                                 ";\n"
                                 "; [worker]\n"
                                 "; driver = auto\n"
                                 "; warm_pool = 2\n";

static int refuse_reserved(const char *text, struct error *err)
{
    (void)text;
    return error_refuse(err, ERROR_INVALID, "`berth up` sets this itself, from --dir and --port; remove it");
}

static int pool_mib_is_enough(const struct host_settings *settings, struct error *err)
{
    if (settings->pool_mib != 0 && settings->pool_mib < POOL_MIN_MIB)
        return error_refuse(err, ERROR_INVALID, "up.pool_mib: the least is %d", POOL_MIN_MIB);
    return 0;
}

#define FIELD(field) offsetof(struct host_settings, field)
#define RESERVED(name)                                                                                                 \
    {                                                                                                                  \
        name, CONFIG_TEXT, FIELD(reserved), .check = refuse_reserved                                                   \
    }

static const struct config_key up_keys[] = {
    { "pool_mib", CONFIG_NUMBER, FIELD(pool_mib), "0", .max = 1 << 30 },
    { "log_mib", CONFIG_NUMBER, FIELD(log_mib), "8", .min = 1, .max = 1 << 20 },
    { "timeout", CONFIG_DURATION, FIELD(timeout_ms), .fallback = "10m" },
};

static const struct config_key worker_keys[] = {
    { "images_dir", CONFIG_TEXT, FIELD(images_dir), .fallback = "/var/cache/berth/images" },
    { "driver", CONFIG_TEXT, FIELD(driver), .fallback = "auto" },
    { "qemu", CONFIG_TEXT, FIELD(qemu), .fallback = "qemu-system-x86_64" },
    { "firecracker", CONFIG_TEXT, FIELD(firecracker), .fallback = "firecracker" },
    { "jailer", CONFIG_TEXT, FIELD(jailer), .fallback = "jailer" },
    { "allow_emulation", CONFIG_FLAG, FIELD(allow_emulation), .fallback = "yes" },
    { "allow_unfiltered_vmm", CONFIG_FLAG, FIELD(allow_unfiltered_vmm), .fallback = "yes" },
    RESERVED("state_dir"),
    RESERVED("pool_dir"),
    RESERVED("cgroup"),
    RESERVED("uid_base"),
};

static const struct config_key api_keys[] = { RESERVED("listen"), RESERVED("profiles_dir") };
static const struct config_key gateway_keys[] = { RESERVED("uid_base") };
static const struct config_key broker_keys[] = { RESERVED("state_dir") };
static const struct config_key bus_keys[] = { RESERVED("url"), RESERVED("password") };
static const struct config_key host_keys[] = { { "name", CONFIG_TEXT, FIELD(host_name), .fallback = "local" },
                                               RESERVED("run_dir") };

/* Returns NULL if the site has no file. */
static const char *file_of(const struct site *site, struct path *path)
{
    *path = site_path(site, FILE_NAME);
    return access(path->text, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR) ? NULL : path->text;
}

int host_settings_load(const struct site *site, struct host_settings *settings, struct error *err)
{
    const struct config_section sections[] = {
        { "up", up_keys, ARRAY_SIZE(up_keys), settings },
        { "worker", worker_keys, ARRAY_SIZE(worker_keys), settings, .is_partial = true },
        { "api", api_keys, ARRAY_SIZE(api_keys), settings, .is_partial = true },
        { "gateway", gateway_keys, ARRAY_SIZE(gateway_keys), settings, .is_partial = true },
        { "broker", broker_keys, ARRAY_SIZE(broker_keys), settings, .is_partial = true },
        { "bus", bus_keys, ARRAY_SIZE(bus_keys), settings, .is_partial = true },
        { "host", host_keys, ARRAY_SIZE(host_keys), settings, .is_partial = true },
    };
    struct path path;
    int r = config_load(file_of(site, &path), sections, ARRAY_SIZE(sections), &settings->config, err);
    if (r < 0) {
        (void)config_parse("", "", 0, sections, ARRAY_SIZE(sections), &settings->config, &(struct error){ 0 });
        return r;
    }
    return pool_mib_is_enough(settings, err);
}

void host_settings_clear(struct host_settings *settings)
{
    config_freep(&settings->config);
}

int host_settings_check(const struct site *site, struct error *err)
{
    struct path path;
    const char *file = file_of(site, &path);
    int r = 0;
    for (enum unit_id unit = UNIT_BUS + 1; r == 0 && unit < UNIT_COUNT; unit++) {
        struct path program;
        if (unit_find(unit, &program, err) == 0)
            r = subprocess_run((const char *[]){ program.text, "--check", file ? "--config" : NULL, file, NULL }, NULL,
                               err);
    }
    return r;
}

int host_settings_freeze(const struct site *site, struct error *err)
{
    struct path path;
    int r = file_of(site, &path) ? 0 : fs_replace(path.text, first_file, strlen(first_file), 0644);

    CLEANUP(freep) char *text = NULL;
    size_t size = 0;
    if (r == 0)
        r = fs_read(path.text, FILE_MAX_BYTES, &text, &size);
    if (r == 0)
        r = fs_replace(site_run_path(site, FILE_NAME).text, text, size, 0600);
    return r < 0 ? error_errno(err, r, "cannot copy %s to %s", path.text, site->run_dir) : 0;
}
