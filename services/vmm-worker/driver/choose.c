#include "services/vmm-worker/driver/choose.h"

#include "lib/cleanup.h"
#include "lib/cpu.h"
#include "lib/firecracker.h"
#include "lib/fs.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/vmm-worker/driver/firecracker.h"
#include "services/vmm-worker/driver/qemu.h"

#include <fcntl.h>
#include <jansson.h>
#include <stdarg.h>
#include <string.h>
#include <sys/utsname.h>

#define MEMO_FORMAT 1
#define MEMO_FILE "driver.json"
#define FACTS_SIZE 4096
#define KVM_DEVICE "/dev/kvm"
#define ASKED_BY(choice) (1U << (choice))

/* Best first. */
enum rank { RANK_FIRECRACKER, RANK_QEMU_KVM, RANK_QEMU_TCG, RANK_COUNT };

static const struct candidate {
    const char *title;
    const char *how;
    unsigned asked_by; /* A bit for each value of worker.driver, beside auto, that admits it. */
    bool uses_kvm;
} candidates[RANK_COUNT] = {
    [RANK_FIRECRACKER] = { "Firecracker", "on KVM", ASKED_BY(DRIVER_FIRECRACKER), true },
    [RANK_QEMU_KVM] = { "QEMU", "on KVM", ASKED_BY(DRIVER_QEMU_KVM) | ASKED_BY(DRIVER_QEMU), true },
    [RANK_QEMU_TCG] = { "QEMU", "in software emulation", ASKED_BY(DRIVER_QEMU_TCG) | ASKED_BY(DRIVER_QEMU), false },
};

struct choice {
    const struct worker_settings *settings;
    bool has_kvm;
    struct error no_kvm;
    struct {
        struct driver *driver;
        int code; /* Why there is none, unless it was not asked for. */
        struct error why_not;
    } options[RANK_COUNT];
    char facts[FACTS_SIZE]; /* All that the outcome depends on. */
    char memo_path[PATH_MAX];
};

__attribute__((format(printf, 3, 4))) static void append(char *text, size_t size, const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(&text[used], size - used, format, arguments);
    va_end(arguments);
}

static void choice_clear(struct choice *choice)
{
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        free(choice->options[rank].driver);
}

/* Some hosts offer the device without the hardware, and no ordinary kernel survives on those. */
static int check_kvm(const struct host_cpu *cpu, struct error *err)
{
    if (!cpu->can_virtualise)
        return error_set(err, -ENODEV, "the CPU shows neither vmx nor svm");
    CLEANUP(closep) int fd = open(KVM_DEVICE, O_RDWR | O_CLOEXEC);
    return fd < 0 ? error_errno(err, -errno, "cannot open " KVM_DEVICE) : 0;
}

static int find_driver(const struct worker_settings *settings, enum rank rank, struct driver **out, struct error *err)
{
    if (rank == RANK_FIRECRACKER) {
        struct firecracker_options options = { settings->firecracker, settings->jailer,
                                               settings->allow_unfiltered_vmm };
        return firecracker_driver_new(&options, out, err);
    }
    if (!candidates[rank].uses_kvm && !settings->allow_emulation)
        return error_set(err, -EPERM, "it is no security boundary, and worker.allow_emulation is not set");
    return qemu_driver_new(settings->qemu, candidates[rank].uses_kvm, out, err);
}

static bool is_asked_for(const struct choice *choice, enum rank rank)
{
    unsigned asked = choice->settings->driver;
    return asked == DRIVER_AUTO || candidates[rank].asked_by & ASKED_BY(asked);
}

static void survey(struct choice *choice)
{
    struct host_cpu cpu = host_cpu_read();
    struct utsname host = { 0 };
    (void)uname(&host);
    choice->has_kvm = check_kvm(&cpu, &choice->no_kvm) == 0;
    append(choice->facts, FACTS_SIZE, "%s; %s; %s; unfiltered %d", cpu.model, host.release,
           choice->settings->kernel_arguments, choice->settings->allow_unfiltered_vmm);
    if (choice->settings->cpu_baseline && choice->settings->cpu_baseline[0])
        append(choice->facts, FACTS_SIZE, "; baseline %s", choice->settings->cpu_baseline);

    for (enum rank rank = 0; rank < RANK_COUNT; rank++) {
        __auto_type option = &choice->options[rank];
        if (is_asked_for(choice, rank) && (choice->has_kvm || !candidates[rank].uses_kvm))
            option->code = find_driver(choice->settings, rank, &option->driver, &option->why_not);
        append(choice->facts, FACTS_SIZE, "; %s", option->driver ? option->driver->version : option->why_not.message);
    }
}

/* Sticking to the last outcome also keeps a restarted worker on the driver that its VMs run on. */
static enum rank recall(const struct choice *choice, char reason[DRIVER_REASON_SIZE])
{
    json_auto_t *memo = json_load_file(choice->memo_path, 0, NULL);
    const char *facts, *said;
    int format, rank;
    if (json_unpack(memo, "{s:i, s:s, s:i, s:s}", "format", &format, "facts", &facts, "rank", &rank, "reason", &said) ||
        format != MEMO_FORMAT || strcmp(facts, choice->facts) != 0 || rank < 0 || rank >= RANK_COUNT ||
        !choice->options[rank].driver)
        return RANK_COUNT;
    text_copy(reason, DRIVER_REASON_SIZE, said);
    return (enum rank)rank;
}

static void remember(const struct choice *choice, enum rank rank, const char *reason)
{
    json_auto_t *memo = json_pack("{s:i, s:s, s:i, s:s}", "format", MEMO_FORMAT, "facts", choice->facts, "rank",
                                  (int)rank, "reason", reason);
    CLEANUP(freep) char *text = json_dumps(memo, JSON_INDENT(2));
    int r = text ? fs_replace(choice->memo_path, text, strlen(text), 0600) : -EINVAL;
    if (r < 0)
        log_warn("cannot remember the driver in %s: %s", choice->memo_path, strerror(-r));
}

/* Emulation needs no trial: there is nothing to fall back on, and the first template boots it anyway. */
static enum rank first_that_boots(struct choice *choice, const struct driver_trial *trial)
{
    for (enum rank rank = 0; rank < RANK_COUNT; rank++) {
        __auto_type option = &choice->options[rank];
        if (option->driver && candidates[rank].uses_kvm)
            option->code = trial->boot(trial->context, option->driver, deadline_in(choice->settings->step_timeout_ms),
                                       &option->why_not);
        if (option->driver && option->code == 0)
            return rank;
    }
    return RANK_COUNT;
}

static bool lacks_firecracker(const struct choice *choice)
{
    return !choice->options[RANK_FIRECRACKER].driver && choice->options[RANK_FIRECRACKER].code < 0;
}

/* A line for each candidate that is better than `chosen`. */
static void explain_losers(const struct choice *choice, enum rank chosen, char *text, size_t size)
{
    bool wanted_kvm = is_asked_for(choice, RANK_FIRECRACKER) || is_asked_for(choice, RANK_QEMU_KVM);
    if (wanted_kvm && !choice->has_kvm)
        append(text, size, "\nThere is no KVM: %s.", choice->no_kvm.message);
    for (enum rank rank = 0; rank < chosen; rank++)
        if (choice->options[rank].code < 0)
            append(text, size, "\nNot %s %s: %s.", candidates[rank].title, candidates[rank].how,
                   choice->options[rank].why_not.message);

    static const char hint[] = "\nTo install Firecracker:\n" FIRECRACKER_INSTALL_COMMANDS;
    if (lacks_firecracker(choice) && strlen(text) + sizeof hint <= size)
        append(text, size, "%s", hint);
}

static void explain(const struct choice *choice, enum rank chosen, char reason[DRIVER_REASON_SIZE])
{
    const struct driver *driver = choice->options[chosen].driver;
    text_format(reason, DRIVER_REASON_SIZE, "%s %s %s, %s.", candidates[chosen].title, driver->version,
                candidates[chosen].how,
                choice->settings->driver == DRIVER_AUTO ? "the best that works here" : "as worker.driver asks");
    if (firecracker_ran_unfiltered(driver))
        append(reason, DRIVER_REASON_SIZE, "\nThis build has no seccomp filter. The official release has:\n%s",
               FIRECRACKER_INSTALL_COMMANDS);
    explain_losers(choice, chosen, reason, DRIVER_REASON_SIZE);

    bool has_failed_trial = false;
    for (enum rank rank = 0; rank < chosen; rank++)
        has_failed_trial |= choice->options[rank].driver != NULL;
    if (has_failed_trial)
        append(reason, DRIVER_REASON_SIZE, "\nTo try again at the next start, remove %s.", choice->memo_path);
}

int driver_choose(const struct worker_settings *settings, const struct driver_trial *trial, struct driver **out,
                  char reason[DRIVER_REASON_SIZE], struct error *err)
{
    if (strlen(settings->kernel_arguments) > VM_KERNEL_ARGUMENTS_MAX)
        return error_set(err, -EINVAL, "worker.kernel_arguments is longer than %d bytes", VM_KERNEL_ARGUMENTS_MAX);

    CLEANUP(choice_clear) struct choice choice = { .settings = settings };
    text_format(choice.memo_path, sizeof choice.memo_path, "%s/" MEMO_FILE, settings->state_dir);
    survey(&choice);

    enum rank chosen = recall(&choice, reason);
    if (chosen == RANK_COUNT) {
        chosen = first_that_boots(&choice, trial);
        if (chosen == RANK_COUNT) {
            char why[sizeof err->message] = "no driver works here.";
            explain_losers(&choice, chosen, why, sizeof why);
            return error_set(err, -ENODEV, "%s", why);
        }
        explain(&choice, chosen, reason);
        if (choice.has_kvm)
            remember(&choice, chosen, reason);
    }
    *out = TAKE(choice.options[chosen].driver);
    return 0;
}
