#include "cli/host/checks.h"

#include "cli/host/kernel_config.h"
#include "cli/host/pool.h"
#include "cli/host/subprocess.h"
#include "cli/host/unit.h"
#include "cli/output/cell.h"
#include "cli/output/line.h"
#include "cli/output/style.h"
#include "lib/cleanup.h"
#include "lib/cpu.h"
#include "lib/firecracker.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/netlink.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#define KERNEL_MIN "5.10"
#define SPACE_COMFORT_MIB 4096
#define MEMORY_COMFORT_MIB 2048
#define PROC_FILE_MAX_BYTES 65536

#define FIX_SETUP "Run `make setup` in Berth's source tree."
#define FIX_CONTAINER "In a container, start it with --privileged and -v /dev:/dev."

struct check_subject {
    const struct site *site;
    const struct host_settings *settings;
    bool cpu_virtualises;
};

__attribute__((format(printf, 3, 4))) static struct finding found(enum verdict verdict, const char *fix,
                                                                  const char *format, ...)
{
    struct finding finding = { .verdict = verdict, .fix = fix };
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(finding.detail, sizeof finding.detail, format, arguments);
    va_end(arguments);
    return finding;
}

#define fine(...) found(VERDICT_OK, NULL, __VA_ARGS__)
#define warning(fix, ...) found(VERDICT_WARNING, fix, __VA_ARGS__)
#define problem(fix, ...) found(VERDICT_PROBLEM, fix, __VA_ARGS__)

static bool file_mentions(const char *path, const char *text)
{
    CLEANUP(freep) char *content = NULL;
    return fs_read(path, PROC_FILE_MAX_BYTES, &content, NULL) == 0 && strstr(content, text);
}

static bool program_exists(const char *name, struct path *out)
{
    return fs_find_program(name, out->text, sizeof out->text) == 0;
}

static struct finding check_kernel(const struct check_subject *subject)
{
    (void)subject;
    struct utsname host;
    uname(&host);
    if (strcmp(host.machine, "x86_64") != 0)
        return problem("Use an x86_64 host.", "this host is %s", host.machine);
    if (strverscmp(host.release, KERNEL_MIN) < 0)
        return problem("Boot Linux " KERNEL_MIN " or later.", "Linux %s is too old", host.release);
    return fine("Linux %s, %s", host.release, host.machine);
}

static struct finding check_privileges(const struct check_subject *subject)
{
    (void)subject;
    if (geteuid() != 0)
        return fine("not root: run `berth up` and `berth down` through sudo");

    const uint32_t needed = CAP_TO_MASK(CAP_SYS_ADMIN) | CAP_TO_MASK(CAP_NET_ADMIN) | CAP_TO_MASK(CAP_SETUID);
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = { 0 };
    if (syscall(SYS_capget, &header, held) < 0 || (held[0].effective & needed) != needed)
        return problem(FIX_CONTAINER, "root lacks CAP_SYS_ADMIN, CAP_NET_ADMIN or CAP_SETUID");
    if (access("/proc/self/uid_map", F_OK) == 0 && !file_mentions("/proc/self/uid_map", " 4294967295\n"))
        return problem("Use the host itself, a VM or a container that is not rootless.",
                       "this root is only a user namespace's");
    return fine("root");
}

static struct finding check_programs(const struct check_subject *subject)
{
    (void)subject;
    static const char fix[] = "Run `make`, or `make install`, in Berth's source tree.";
    struct error err = { 0 };
    struct path path;
    for (enum unit_id unit = UNIT_BUS + 1; unit < UNIT_COUNT; unit++)
        if (unit_find(unit, &path, &err) < 0)
            return problem(fix, "%s", err.message);
    if (fs_sibling_program("berth-daemon", path.text, sizeof path.text) < 0 || access(path.text, F_OK) < 0)
        return problem(fix, "cannot find berth-daemon beside berth");
    return fine("%.*s", (int)(strrchr(path.text, '/') - path.text), path.text);
}

static struct finding check_bus(const struct check_subject *subject)
{
    (void)subject;
    struct error err = { 0 };
    struct path path;
    if (unit_find(UNIT_BUS, &path, &err) < 0)
        return problem("sudo apt-get install nats-server", "%s", err.message);
    return fine("%s", path.text);
}

static struct finding check_images(const struct check_subject *subject)
{
    static const char *const files[] = { "kernel/vmlinux", "kernel/modules.img", "templates/base/rootfs.img" };
    const char *dir = subject->settings->images_dir;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        struct path path;
        (void)text_format(path.text, sizeof path.text, "%s/%s", dir, files[i]);
        if (access(path.text, F_OK) < 0 && errno != EACCES)
            return problem(FIX_SETUP, "%s is missing", path.text);
    }
    return fine("%s", dir);
}

static struct finding check_virtualisation(const struct check_subject *subject)
{
    const char *fix =
        "Use a host whose CPU shows vmx or svm in /proc/cpuinfo: turn virtualisation on in its firmware,\n"
        "or nested virtualisation for a VM.";
    const char *lack = "the CPU has no hardware virtualisation";
    if (subject->cpu_virtualises) {
        if (access("/dev/kvm", F_OK) == 0)
            return fine("/dev/kvm");
        fix = "sudo modprobe kvm_intel || sudo modprobe kvm_amd\n" FIX_CONTAINER;
        lack = "/dev/kvm is missing";
    }
    if (!subject->settings->allow_emulation)
        return problem(fix, "%s, and worker.allow_emulation is off", lack);
    return warning(fix, "%s: " EMULATION_WARNING, lack);
}

static bool firecracker_exists(const struct host_settings *settings, struct path *out)
{
    return program_exists(settings->jailer, out) && program_exists(settings->firecracker, out);
}

static struct finding check_firecracker(const struct check_subject *subject)
{
    static const char fix[] = FIRECRACKER_INSTALL_COMMANDS;
    bool is_required = strcasecmp(subject->settings->driver, "firecracker") == 0;
    if (!is_required && !subject->cpu_virtualises)
        return fine("not needed, since it cannot run without hardware virtualisation");

    enum verdict verdict = is_required ? VERDICT_PROBLEM : VERDICT_WARNING;
    struct path path;
    if (!firecracker_exists(subject->settings, &path))
        return found(verdict, fix, "the production driver needs firecracker and jailer, which are not both installed");

    struct error err = { 0 };
    struct printed printed;
    char version[FIRECRACKER_VERSION_SIZE];
    if (subprocess_run((const char *[]){ path.text, "--version", NULL }, &printed, &err) < 0 ||
        firecracker_version_parse(printed.text, version, &err) < 0)
        return found(verdict, fix, "%s", err.message);
    if (firecracker_is_dynamic(path.text))
        return found(verdict, fix, "%s is a dynamically linked glibc build: it cannot start in a jail", path.text);
    return fine("%s, %s", path.text, version);
}

static struct finding check_qemu(const struct check_subject *subject)
{
    const struct host_settings *settings = subject->settings;
    struct path path;
    if (program_exists(settings->qemu, &path))
        return fine("%s", path.text);
    if (subject->cpu_virtualises && firecracker_exists(settings, &path) &&
        strncasecmp(settings->driver, "qemu", 4) != 0)
        return fine("not installed, and not needed beside Firecracker");
    return problem("sudo apt-get install --no-install-recommends qemu-system-x86", "%s is not installed",
                   settings->qemu);
}

static bool kernel_has_btrfs(void)
{
    struct utsname host;
    uname(&host);
    struct path module;
    (void)text_format(module.text, sizeof module.text, "/lib/modules/%s/kernel/fs/btrfs", host.release);
    return file_mentions("/proc/filesystems", "\tbtrfs\n") || access(module.text, F_OK) == 0;
}

static struct finding check_pool(const struct check_subject *subject)
{
    struct pool_plan plan = pool_plan_for(subject->site);
    struct path path;
    if (!plan.needs_image)
        return fine("%s is on btrfs", subject->site->dir);
    if (!kernel_has_btrfs())
        return problem("sudo modprobe btrfs    (on the host, if this is a container)", "the kernel has no btrfs");
    if (access("/dev/loop-control", F_OK) < 0)
        return problem("sudo modprobe loop\n" FIX_CONTAINER, "/dev/loop-control is missing");
    if (!plan.has_image && !program_exists("mkfs.btrfs", &path))
        return problem("sudo apt-get install btrfs-progs", "mkfs.btrfs is not installed");
    return fine("btrfs in a sparse file under %s", subject->site->dir);
}

static struct finding check_space(const struct check_subject *subject)
{
    static const char fix[] = "Free some space, or choose a directory on another file system with --dir.";
    struct pool_plan plan = pool_plan_for(subject->site);
    uintmax_t free_mib = plan.free_mib;
    if (plan.needs_image && !plan.has_image && free_mib < POOL_MIN_MIB)
        return problem(fix, "no space: %ju MiB free for %s, and a new pool needs %d", free_mib, subject->site->dir,
                       POOL_MIN_MIB);
    if (free_mib < SPACE_COMFORT_MIB)
        return warning(fix, "only %ju MiB free for %s", free_mib, subject->site->dir);
    return fine("%ju GiB free", free_mib >> 10);
}

static struct finding check_memory(const struct check_subject *subject)
{
    (void)subject;
    struct sysinfo host;
    sysinfo(&host);
    uintmax_t total_mib = (uintmax_t)host.totalram * host.mem_unit >> 20;
    if (total_mib < MEMORY_COMFORT_MIB)
        return warning("Lower worker.default_memory_mib and worker.warm_pool.", "only %ju MiB", total_mib);
    return fine("%ju GiB", total_mib >> 10);
}

static struct finding check_network(const struct check_subject *subject)
{
    (void)subject;
    if (access("/dev/net/tun", F_OK) < 0)
        return problem("sudo modprobe tun\n" FIX_CONTAINER, "/dev/net/tun is missing");
    CLEANUP(closep) int netfilter = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    if (netfilter < 0)
        return problem("sudo modprobe nf_tables", "netfilter does not answer: %s", strerror(errno));

    static const char *const for_rules[] = { "NF_TABLES_INET", "NF_CONNTRACK",    "NFT_NAT", "NFT_REDIR",
                                             "NFT_LIMIT",      "NFT_REJECT_INET", NULL };
    const char *missing = kernel_config_find_missing(for_rules);
    if (missing)
        return problem("Boot the distribution's own kernel.", "the firewall needs CONFIG_%s, which this kernel lacks",
                       missing);
    return fine("tun and netfilter");
}

static struct finding check_cgroups(const struct check_subject *subject)
{
    (void)subject;
    static const char v2_list[] = "/sys/fs/cgroup/cgroup.controllers";
    static const char *const controllers[] = { "cpu", "memory", "pids" };
    bool is_v2 = access(v2_list, F_OK) == 0;
    for (size_t i = 0; is_v2 && i < ARRAY_SIZE(controllers); i++)
        if (!file_mentions(v2_list, controllers[i]))
            return problem("Remove cgroup_disable from the kernel's command line.\n" FIX_CONTAINER,
                           "the %s controller is not available", controllers[i]);
    if (geteuid() == 0 && access(is_v2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory", W_OK) < 0 && errno == EROFS)
        return problem(FIX_CONTAINER, "/sys/fs/cgroup is read-only");
    return fine(is_v2 ? "version 2" : "version 1");
}

static const struct check {
    const char *name;
    struct finding (*run)(const struct check_subject *subject);
} checks[] = {
    { "kernel", check_kernel },
    { "privileges", check_privileges },
    { "programs", check_programs },
    { "nats-server", check_bus },
    { "images", check_images },
    { "virtualisation", check_virtualisation },
    { "firecracker", check_firecracker },
    { "qemu", check_qemu },
    { "pool", check_pool },
    { "space", check_space },
    { "memory", check_memory },
    { "network", check_network },
    { "cgroups", check_cgroups },
};

size_t checks_run(const struct site *site, const struct host_settings *settings,
                  void (*show)(const struct finding *finding, void *context), void *context)
{
    const struct check_subject subject = { site, settings, host_cpu_read().can_virtualise };
    size_t problem_count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        struct finding finding = checks[i].run(&subject);
        finding.name = checks[i].name;
        show(&finding, context);
        problem_count += finding.verdict == VERDICT_PROBLEM;
    }
    return problem_count;
}

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = { "ok", "warning", "problem" };
    return names[verdict];
}

void finding_print(const struct finding *finding, FILE *to)
{
    const char *verdict = verdict_name(finding->verdict);
    style_write(to, style_of_state(verdict), cell_format("%-8s", verdict).text);
    line_write(to, " %-15s %s", finding->name, finding->detail);
    (void)fputc('\n', to);

    const char *label = "fix:";
    for (const char *line = finding->fix; line && *line; label = "") {
        line += strspn(line, " ");
        size_t length = strcspn(line, "\n");
        (void)fprintf(to, "%24s %.*s\n", label, (int)length, line);
        line += length + (line[length] == '\n');
    }
}
