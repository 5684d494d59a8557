/* The floor of the benchmarks: one VM, through the driver and the channel alone, with none of Berth's services.
 *
 *   floor RUN_DIR IMAGE DISK KERNEL
 *
 * The last three name a template's volumes, and [worker] settings come from the environment. Each line of input is
 * one measurement, and is answered with a number: microseconds, unless it is a PID. */
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/vmm-worker/machine/internal.h"
#include "tests/bench/bare.h"

#include <inttypes.h>
#include <string.h>

#define WAIT_MS 120000
#define TRANSFER_PATH "bench.bin"
#define SERVER_PORT 8000

struct floor {
    struct worker_settings settings;
    struct config *config;
    struct storage *storage;
    struct slots *slots;
    struct driver *driver;
    struct channel *channel;
    struct machine_place template;

    struct slot slot;
    bool has_slot;
    struct draft disk;
    struct vm *vm;
    struct bare_terminal terminal;

    const char *argument;
    uint64_t size_bytes;
    uint64_t started_us;
    uint64_t answer; /* 0 for the time since started_us. */
};

static int do_destroy(struct floor *floor, struct error *err)
{
    (void)err;
    channel_disconnect(floor->channel);
    if (floor->vm)
        floor->driver->destroy(TAKE(floor->vm));
    if (floor->has_slot)
        slot_destroy(floor->slots, &floor->slot, deadline_in(WAIT_MS));
    floor->has_slot = false;
    draft_clear(&floor->disk);
    return 0;
}

static int do_command(struct floor *floor, struct error *err)
{
    return bare_run(floor->channel, (const char *[]){ "/bin/true", NULL }, err);
}

static int start_vm(struct floor *floor, struct deadline deadline, struct error *err)
{
    char image[PATH_MAX];
    struct vm_plan plan;
    struct machine_place place = floor->template;
    place.disk = floor->disk.name;
    vm_plan_init(&plan, floor->storage, &floor->settings, &place, &floor->slot);
    volume_path(floor->storage, place.image, NULL, image);

    int r = floor->driver->restore(floor->driver, &plan.spec, image, deadline, &floor->vm, err);
    if (r == 0)
        r = floor->driver->resume(floor->vm, deadline, err);
    if (r == 0)
        r = vm_connect(floor->vm, floor->channel, deadline, err);
    channel_set_gate(floor->channel, true);
    return r;
}

static int do_slot(struct floor *floor, struct error *err)
{
    struct cgroup_limits limits = machine_limits(floor->template.size);
    do_destroy(floor, err);
    int r = slot_create(floor->slots, &limits, &floor->slot, err);
    floor->has_slot = r == 0;
    return r;
}

/* F: a disk, a restore and a first command. The slot is Berth's idea, so making it is not counted. */
static int do_restore(struct floor *floor, struct error *err)
{
    int r = floor->has_slot && !floor->vm ? 0 : do_slot(floor, err);
    floor->started_us = clock_monotonic_us();
    if (r == 0)
        r = draft_start(&floor->disk, volume_name_new("floor_"), &floor->template.disk, err);
    if (r == 0)
        r = start_vm(floor, deadline_in(WAIT_MS), err);
    return r < 0 ? r : do_command(floor, err);
}

static int do_pid(struct floor *floor, struct error *err)
{
    if (!floor->vm)
        return error_set(err, -ESRCH, "there is no VM");
    floor->answer = (uint64_t)floor->vm->process.pid;
    return 0;
}

static int do_shell(struct floor *floor, struct error *err)
{
    return bare_run(floor->channel, (const char *[]){ "/bin/sh", "-c", floor->argument, NULL }, err);
}

static int do_upload(struct floor *floor, struct error *err)
{
    return bare_upload(floor->channel, TRANSFER_PATH, floor->size_bytes, err);
}

static int do_download(struct floor *floor, struct error *err)
{
    return bare_download(floor->channel, TRANSFER_PATH, floor->size_bytes, err);
}

static int do_fetch(struct floor *floor, struct error *err)
{
    return bare_fetch(floor->channel, SERVER_PORT, floor->size_bytes, err);
}

static int do_terminal(struct floor *floor, struct error *err)
{
    return bare_terminal_open(floor->channel, &floor->terminal, err);
}

static int do_echo(struct floor *floor, struct error *err)
{
    return bare_echo(floor->channel, &floor->terminal, &floor->answer, err);
}

static const struct {
    const char *name;
    int (*run)(struct floor *floor, struct error *err);
} measurements[] = {
    { "slot", do_slot },       { "restore", do_restore },   { "destroy", do_destroy }, { "pid", do_pid },
    { "command", do_command }, { "shell", do_shell },       { "upload", do_upload },   { "download", do_download },
    { "fetch", do_fetch },     { "terminal", do_terminal }, { "echo", do_echo },
};

static int measure(struct floor *floor, char *line, struct error *err)
{
    line[strcspn(line, "\n")] = '\0';
    const char *name = strsep(&line, " ");
    floor->argument = line ? line : "";
    floor->size_bytes = strtoull(floor->argument, NULL, 10);

    for (size_t i = 0; i < ARRAY_SIZE(measurements); i++) {
        if (strcmp(name, measurements[i].name) != 0)
            continue;
        floor->answer = 0;
        floor->started_us = clock_monotonic_us();
        int r = measurements[i].run(floor, err);
        if (r == 0)
            dprintf(STDOUT_FILENO, "%" PRIu64 "\n",
                    floor->answer ? floor->answer : clock_monotonic_us() - floor->started_us);
        return r;
    }
    return error_set(err, -EINVAL, "there is no measurement called \"%s\"", name);
}

/* The driver that works here is the one that made the template. */
static int made_the_template(void *context, const struct driver *driver, struct deadline deadline, struct error *err)
{
    (void)deadline;
    const struct manifest *made = context;
    struct host_cpu cpu = host_cpu_read();
    struct manifest host = manifest_of_host(driver, &cpu, made->size);
    return manifest_check_host(made, &host, err);
}

static int floor_open(struct floor *floor, char **argv, struct error *err)
{
    const struct worker_settings *settings = &floor->settings;
    struct config_section section = worker_settings_section(&floor->settings);
    text_copy(floor->template.image.text, ID_SIZE, argv[2]);
    text_copy(floor->template.disk.text, ID_SIZE, argv[3]);
    text_copy(floor->template.kernel.text, ID_SIZE, argv[4]);

    char path[PATH_MAX];
    char reason[DRIVER_REASON_SIZE];
    struct manifest made = { 0 };
    int r = config_load(NULL, &section, 1, &floor->config, err);
    if (r == 0)
        r = storage_open(settings->pool_dir, 0, &floor->storage, err);
    if (r == 0)
        r = manifest_read(volume_path(floor->storage, floor->template.image, NULL, path), &made, err);
    if (r == 0)
        r = driver_choose(settings, &(struct driver_trial){ made_the_template, &made }, &floor->driver, reason, err);
    if (r == 0)
        r = slots_open(argv[1], settings->cgroup, (uid_t)settings->uid_base, &floor->slots, err);
    floor->template.size = made.size;
    floor->disk.storage = floor->storage;
    return r;
}

int main(int argc, char **argv)
{
    static struct floor floor;
    struct error err = { 0 };
    floor.channel = channel_new();
    if (argc != 5 || !floor.channel) {
        (void)fputs("usage: floor RUN_DIR IMAGE DISK KERNEL\n", stderr);
        return 2;
    }

    char line[4096];
    int r = floor_open(&floor, argv, &err);
    while (r == 0 && fgets(line, sizeof line, stdin))
        r = measure(&floor, line, &err);
    if (r < 0)
        (void)fprintf(stderr, "floor: %s\n", err.message);
    do_destroy(&floor, &err);
    return r < 0;
}
