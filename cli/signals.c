#include "cli/signals.h"

#include "cli/terminal.h"
#include "lib/cleanup.h"
#include "lib/deadline.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>

#define UNHEEDED_MAX_MS 1000

static int events[2] = { -1, -1 };
static _Atomic uint64_t waiting_since_ms;
static atomic_bool interrupt_was_typed;

static void die_of(int number)
{
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved = errno;
    if (number == SIGINT && info->si_code == SI_KERNEL)
        interrupt_was_typed = true;

    uint64_t now_ms = clock_monotonic_ms();
    uint64_t since_ms = 0;
    if (number != SIGWINCH && !atomic_compare_exchange_strong(&waiting_since_ms, &since_ms, now_ms) &&
        now_ms > since_ms + UNHEEDED_MAX_MS) {
        terminal_restore();
        die_of(number);
    }

    /* A full pipe is readable already. */
    uint8_t byte = (uint8_t)number;
    __attribute__((unused)) ssize_t written = write(events[1], &byte, 1);
    errno = saved;
}

static void catch_one(int number)
{
    struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART };
    sigaction(number, &action, NULL);
}

int signals_catch(struct error *err)
{
    static const int caught[] = { SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2 };
    if (events[0] >= 0)
        return 0;
    if (pipe2(events, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(err, -errno, "cannot make a pipe");

    for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
        catch_one(caught[i]);
    /* Under nohup it stays ignored. */
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        catch_one(SIGHUP);
    (void)signal(SIGPIPE, SIG_IGN);
    return 0;
}

void signals_catch_resize(void)
{
    catch_one(SIGWINCH);
}

int signals_fd(void)
{
    return events[0];
}

int signals_take(void)
{
    uint8_t number = 0;
    if (events[0] < 0 || read(events[0], &number, 1) != 1)
        return 0;
    waiting_since_ms = 0;
    return number;
}

void signals_mirror_exit(int exit_code)
{
    if (interrupt_was_typed && exit_code == signals_exit_code(SIGINT))
        die_of(SIGINT);
}
