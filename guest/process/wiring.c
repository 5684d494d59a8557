#include "guest/process/wiring.h"

#include "lib/cleanup.h"
#include "lib/guest_link.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <termios.h>

static int null_fd = -1;

/* A program can open /dev/stdout again only if its user owns what is behind it. */
static int give_to(int fd, const struct account *account)
{
    return account->uid && fchown(fd, account->uid, (gid_t)-1) < 0 ? -errno : 0;
}

static int open_pipe(struct wiring *wiring, int number, const struct account *account)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    bool is_input = number == STDIN_FILENO;
    wiring->ours[number] = ends[is_input];
    wiring->theirs[number] = ends[!is_input];
    /* With room for a whole write, the command has something to do while the next one travels. */
    if (is_input)
        (void)fcntl(ends[0], F_SETPIPE_SZ, (int)GUEST_CHUNK_BYTES);
    return fcntl(wiring->ours[number], F_SETFL, O_NONBLOCK) < 0 ? -errno : give_to(ends[0], account);
}

static int open_pipes(struct wiring *wiring, bool has_input, const struct account *account)
{
    if (null_fd < 0)
        null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    int r = null_fd < 0 ? -errno : 0;
    for (int number = has_input ? STDIN_FILENO : STDOUT_FILENO; r >= 0 && number <= STDERR_FILENO; number++)
        r = open_pipe(wiring, number, account);
    return r;
}

static int open_terminal(struct wiring *wiring, const struct account *account)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    wiring->ours[STDOUT_FILENO] = master;
    if (master < 0 || unlockpt(master) < 0)
        return -errno;
    int slave = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    wiring->theirs[STDOUT_FILENO] = slave;
    if (slave < 0)
        return -errno;
    wiring->ours[STDIN_FILENO] = fcntl(master, F_DUPFD_CLOEXEC, 0);

    struct termios settings;
    if (wiring->ours[STDIN_FILENO] < 0 || tcgetattr(slave, &settings) < 0)
        return -errno;
    settings.c_iflag |= IUTF8;
    return tcsetattr(slave, TCSANOW, &settings) < 0 ? -errno : give_to(slave, account);
}

int wiring_open(struct wiring *wiring, const Guest__Command *command, const struct account *account, struct error *err)
{
    int r = command->pty ? open_terminal(wiring, account) : open_pipes(wiring, command->open_stdin, account);
    /* ENOSPC means no terminal is left, not that the disk is full. */
    if (r < 0)
        return error_errno(err, r == -ENOSPC ? -EAGAIN : r, "cannot open the command's input and output");
    return command->pty ? wiring_resize(wiring->ours[STDOUT_FILENO], command->pty, err) : 0;
}

void wiring_clear(struct wiring *wiring)
{
    for (size_t i = 0; i < ARRAY_SIZE(wiring->ours); i++) {
        closep(&wiring->ours[i]);
        closep(&wiring->theirs[i]);
    }
}

int wiring_child_fd(const struct wiring *wiring, int number)
{
    bool is_terminal = wiring->theirs[STDERR_FILENO] < 0;
    int fd = wiring->theirs[is_terminal ? STDOUT_FILENO : number];
    return fd < 0 ? null_fd : fd;
}

int wiring_resize(int fd, const Guest__TerminalSize *size, struct error *err)
{
    if (!size || size->cols > USHRT_MAX || size->rows > USHRT_MAX)
        return error_set(err, -EINVAL, "a terminal has up to %d columns and rows", USHRT_MAX);
    struct winsize window = { .ws_col = (unsigned short)size->cols, .ws_row = (unsigned short)size->rows };
    return ioctl(fd, TIOCSWINSZ, &window) < 0 ? error_errno(err, -errno, "cannot resize the terminal") : 0;
}
