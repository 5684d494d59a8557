/* A real nats-server, in a network namespace of the test's own. */
#pragma once

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "tests/unit/unit.h"

#include <limits.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define URL "nats://127.0.0.1:4222"
#define PATIENCE_MS 60000

static inline void network_isolate(void)
{
    assert_int_equal(unshare(CLONE_NEWNET), 0);
    CLEANUP(closep) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    assert_int_equal(ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){ .ifr_name = "lo", .ifr_flags = IFF_UP }), 0);
    (void)signal(SIGPIPE, SIG_IGN);
}

/* `settings` is the path of a configuration file, or NULL. */
static inline pid_t nats_server_start_with(const char *directory, const char *settings)
{
    char program[PATH_MAX];
    assert_int_equal(fs_find_program("nats-server", program, sizeof(program)), 0);
    pid_t server = fork();
    if (server == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execl(program, program, "-js", "-sd", directory, "-a", "127.0.0.1", "-l", "/dev/null", "--user", "berth",
              "--pass", "secret", settings ? "-c" : NULL, settings, NULL);
        _exit(EXIT_FAILURE);
    }
    assert_true(server > 0);
    return server;
}

static inline pid_t nats_server_start(const char *directory)
{
    return nats_server_start_with(directory, NULL);
}

static inline void nats_server_kill(pid_t server)
{
    kill(server, SIGKILL);
    waitpid(server, NULL, 0);
}

static inline struct bus *nats_server_connect_to(const char *urls)
{
    struct error err = { 0 };
    struct bus *bus = NULL;
    assert_int_equal(bus_connect(&(struct bus_access){ urls, "secret" }, deadline_in(PATIENCE_MS), &bus, &err), 0);
    assert_int_equal(buckets_open(bus, deadline_in(PATIENCE_MS), &err), 0);
    return bus;
}

static inline struct bus *nats_server_connect(void)
{
    return nats_server_connect_to(URL);
}
