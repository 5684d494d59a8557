#include "cli/terminal.h"

#include "lib/cleanup.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

static struct termios original;
static struct termios changed;
static atomic_bool is_changed;

void terminal_restore(void)
{
    if (atomic_exchange(&is_changed, false))
        (void)tcsetattr(STDIN_FILENO, TCSANOW, &original);
}

/* Lets the signal do what it would have done. If that was to stop us, the rest runs when we are continued. */
static void on_signal(int number)
{
    int saved = errno;
    bool was_changed = is_changed;
    terminal_restore();

    struct sigaction ours;
    sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, &ours);
    /* ThreadSanitizer runs a handler with every signal blocked, whatever SA_NODEFER says. */
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    (void)raise(number);
    sigaction(number, &ours, NULL);

    if (was_changed && tcsetattr(STDIN_FILENO, TCSANOW, &changed) == 0)
        is_changed = true;
    errno = saved;
}

static bool ends_or_suspends(int number)
{
    /* The last two come only in the background, where the terminal is not ours to set. */
    return number != SIGCHLD && number != SIGCONT && number != SIGURG && number != SIGWINCH && number != SIGTTIN &&
           number != SIGTTOU;
}

static int terminal_change(void (*adjust)(struct termios *), struct error *err)
{
    if (tcgetattr(STDIN_FILENO, &original) < 0)
        return 0;
    changed = original;
    adjust(&changed);

    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;
        if (ends_or_suspends(number) && sigaction(number, NULL, &now) == 0 && now.sa_handler == SIG_DFL)
            sigaction(number, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_NODEFER | SA_RESTART },
                      NULL);
    }

    is_changed = true;
    if (tcsetattr(STDIN_FILENO, TCSADRAIN, &changed) < 0)
        return error_errno(err, -errno, "cannot set up the terminal");
    return 0;
}

int terminal_make_raw(struct error *err)
{
    return terminal_change(cfmakeraw, err);
}

static void echo_stop(struct termios *settings)
{
    settings->c_lflag = (settings->c_lflag & ~(tcflag_t)ECHO) | ECHONL;
}

int terminal_hide_typing(struct error *err)
{
    return terminal_change(echo_stop, err);
}

json_t *terminal_size(void)
{
    struct winsize size = { 0 };
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0)
        (void)ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    return json_pack("{sisi}", "cols", size.ws_col ? size.ws_col : 80, "rows", size.ws_row ? size.ws_row : 24);
}

const char *terminal_type(void)
{
    /* From Debian's ncurses-base. Terminals with names of their own imitate xterm. */
    static const char *const known[] = { "dumb",  "linux", "screen", "screen-256color", "tmux", "tmux-256color",
                                         "vt100", "vt220", "xterm" };
    const char *type = getenv("TERM");
    for (size_t i = 0; type && i < ARRAY_SIZE(known); i++)
        if (strcmp(type, known[i]) == 0)
            return type;
    return "xterm-256color";
}
