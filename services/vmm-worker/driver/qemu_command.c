#include "services/vmm-worker/driver/qemu_command.h"

#include "lib/cleanup.h"
#include "lib/guest_link.h"

#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>
#include <time.h>
#include <x86intrin.h>

#define KERNEL_ARGUMENTS "console=ttyS0 quiet reboot=t panic=-1 pci=off 8250.nr_uarts=1 nowatchdog"

/* Emulation is no security boundary, and the guest's own hardening is costly there: at random addresses, every
 * program is translated again each time it runs. */
#define EMULATED_ARGUMENTS "mitigations=off norandmaps init_on_alloc=0 randomize_kstack_offset=off cryptomgr.notests"

/* QEMU 7.2 emulates cmpxchg16b with a stale record of which instruction last set the flags. If an interrupt follows at
 * once, it saves a register's bits as flags, and the kernel's allocator dies on the return. Programs can still use it.
 */
#define EMULATOR_WORKAROUND "clearcpuid=cx16"

/* x86-64-v2, which many binaries assume. Wider vectors and five-level paging only slow an emulator down.
 * Without arat the kernel keeps its tick when idle, which costs a tenth of a CPU. */
#define EMULATED_CPU "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+aes,+pclmulqdq,+rdrand,+arat,-svm"

#define TSC_SAMPLE_MS 50

static void add_flag(struct qemu_command *command, const char *flag)
{
    assert(command->count + 1 < ARRAY_SIZE(command->argv));
    command->argv[command->count++] = flag;
}

/* Values hold only numbers and fixed names, so nothing needs quoting and all of it fits. */
__attribute__((format(printf, 3, 4))) static void add(struct qemu_command *command, const char *option,
                                                      const char *format, ...)
{
    char *value = command->text + command->text_used;
    size_t room = sizeof command->text - command->text_used;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(value, room, format, arguments);
    va_end(arguments);

    assert(length >= 0 && (size_t)length < room);
    command->text_used += (size_t)length + 1;
    add_flag(command, option);
    add_flag(command, value);
}

struct tsc_sample {
    uint64_t ticks;
    uint64_t time_ns;
};

/* The tightest of a few tries, since the thread may be preempted between the two clocks. */
static struct tsc_sample tsc_sample(void)
{
    struct tsc_sample best = { 0 };
    uint64_t best_spread = UINT64_MAX;
    for (int i = 0; i < 8; i++) {
        struct timespec now;
        uint64_t before = __rdtsc();
        clock_gettime(CLOCK_MONOTONIC, &now);
        uint64_t spread = __rdtsc() - before;
        if (spread < best_spread) {
            best_spread = spread;
            best = (struct tsc_sample){ before, (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec };
        }
    }
    return best;
}

static uint64_t tsc_measure_khz(void)
{
    struct tsc_sample first = tsc_sample();
    deadline_sleep(deadline_in(TSC_SAMPLE_MS));
    struct tsc_sample last = tsc_sample();
    return (last.ticks - first.ticks) * 1000000 / (last.time_ns - first.time_ns);
}

static void add_machine(struct qemu_command *command, const struct qemu_driver *qemu, const struct vm_spec *spec)
{
    add_flag(command, "-nodefaults");
    add_flag(command, "-no-user-config");
    add_flag(command, "-no-reboot");
    add(command, "-display", "none");
    add(command, "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
    add(command, "-machine", "microvm,acpi=on,rtc=on,auto-kernel-cmdline=off,suppress-vmdesc=on,memory-backend=ram");
    /* With a thread each, one emulated CPU can go on running code that another has patched, and its kernel panics. */
    const char *emulator = spec->vcpus > 1 ? "tcg,tb-size=64,thread=single" : "tcg,tb-size=64";
    add(command, "-accel", "%s", qemu->uses_kvm ? "kvm" : emulator);
    /* Without `enforce` a host leaves out what its CPU lacks, and a guest that came from a better one would crash.
     * The emulator lacks the same everywhere. */
    if (spec->cpu_baseline && spec->cpu_baseline[0])
        add(command, "-cpu", "%s,-vmx,-svm,%s", spec->cpu_baseline, qemu->uses_kvm ? "enforce" : "+arat");
    else
        add(command, "-cpu", "%s", qemu->uses_kvm ? "host,-vmx,-svm" : EMULATED_CPU);
    add(command, "-smp", "%u", spec->vcpus);
    add(command, "-m", "%uM", spec->memory_mib);
    add(command, "-global", "virtio-mmio.force-legacy=off");

    add(command, "-chardev", "socket,id=monitor,fd=%d,server=on,wait=off", QEMU_MONITOR_FD);
    add(command, "-mon", "chardev=monitor,mode=control");
}

static void add_devices(struct qemu_command *command, const struct qemu_driver *qemu, const struct vm_spec *spec)
{
    add(command, "-chardev", "file,id=console,path=" QEMU_JAIL_CONSOLE ",append=on");
    add(command, "-serial", "chardev:console");

    for (size_t i = 0; i < spec->drive_count; i++) {
        add(command, "-drive",
            "if=none,id=drive%zu,format=raw,file=" QEMU_JAIL_DRIVE_FORMAT ",file.locking=off,read-only=%s,"
            "discard=unmap,werror=report,rerror=report,throttling.bps-total=%" PRIu64,
            i, i, spec->drives[i].is_read_only ? "on" : "off", spec->disk_rate);
        add(command, "-device", "virtio-blk-device,drive=drive%zu", i);
    }

    if (!spec->has_no_network) {
        add(command, "-netdev", "tap,id=net,fd=%d", QEMU_TAP_FD);
        add(command, "-device", "virtio-net-device,netdev=net,mac=" GUEST_MAC);
    }
    add(command, "-device", "virtio-rng-device");

    add(command, "-chardev", "socket,id=channel,fd=%d,server=on,wait=off", QEMU_CHANNEL_FD);
    add(command, "-device", "virtio-serial-device,max_ports=2");
    add(command, "-device", "virtserialport,chardev=channel,name=" GUEST_SERIAL_PORT_NAME);

    /* Last, so that the others keep their addresses in memory that was saved without it. A page that is handed back
     * shows the image's bytes again, not zeros, so a guest that needs zeros must report nothing. A QEMU that opens the
     * image read-only refuses to drop its pages. */
    if (!qemu->opens_image)
        add(command, "-device", "virtio-balloon-device,free-page-reporting=on,page-poison=off");
}

static void add_boot(struct qemu_command *command, const struct qemu_driver *qemu, const struct vm_spec *spec)
{
    add(command, "-object", "memory-backend-ram,id=ram,size=%uM,merge=off", spec->memory_mib);
    add(command, "-kernel", QEMU_JAIL_KERNEL);
    add(command, "-initrd", QEMU_JAIL_INITRAMFS);

    /* An emulated guest reads the host's TSC, and hangs now and then when it calibrates that under load. */
    if (qemu->uses_kvm)
        add(command, "-append", KERNEL_ARGUMENTS " %s", spec->kernel_arguments);
    else
        add(command, "-append",
            KERNEL_ARGUMENTS " tsc_early_khz=%" PRIu64 " tsc=reliable no_timer_check " EMULATED_ARGUMENTS
                             " " EMULATOR_WORKAROUND " %s",
            tsc_measure_khz(), spec->kernel_arguments);
}

static void add_restore(struct qemu_command *command, const struct qemu_driver *qemu, const struct vm_spec *spec)
{
    add(command, "-object", "memory-backend-file,id=ram,size=%uM,merge=off,mem-path=" QEMU_JAIL_MEMORY ",share=off%s",
        spec->memory_mib, qemu->opens_image ? ",readonly=on,rom=off" : "");
    /* A save of the devices alone has no configuration section. */
    add(command, "-global", "migration.send-configuration=off");
    add(command, "-incoming", "defer");
    add_flag(command, "-S");
}

void qemu_command_init(struct qemu_command *command, const struct qemu_driver *qemu, const struct vm_spec *spec,
                       bool is_restore)
{
    *command = (struct qemu_command){ 0 };
    add_flag(command, qemu->program);
    add_machine(command, qemu, spec);
    add_devices(command, qemu, spec);
    if (is_restore)
        add_restore(command, qemu, spec);
    else
        add_boot(command, qemu, spec);
}
