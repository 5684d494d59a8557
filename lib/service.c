#include "lib/service.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/log.h"
#include "lib/text.h"

#include <getopt.h>
#include <grp.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#define CONNECT_ROUND_MS 2000
#define BUCKETS_MS 30000
#define DESCRIPTORS_MAX 262144
#define LEASE_MIN_MS 2000
#define LEASE_MAX_MS 3600000

#define FIELD(field) offsetof(struct service, field)

static int host_name_check(const char *text, struct error *err)
{
    if (name_is_valid(text))
        return 0;
    return error_refuse(err, ERROR_INVALID, "\"%s\" is not 1 to %d letters, digits, - and _", text, NAME_SIZE - 1);
}

static int lease_check(const char *text, struct error *err)
{
    uint64_t ms;
    if (text_to_duration_ms(text, &ms) == 0 && ms >= LEASE_MIN_MS && ms <= LEASE_MAX_MS)
        return 0;
    return error_refuse(err, ERROR_INVALID, "\"%s\" is not a duration from 2s to 1h", text);
}

static const char *const log_levels[] = { "error", "warn", "info", "debug", NULL };

static const struct config_key bus_keys[] = {
    { "url", CONFIG_TEXT, FIELD(bus_url), "nats://127.0.0.1:4222", .check = bus_check_urls },
    { "password", CONFIG_TEXT, FIELD(bus_password), .fallback = "" },
};

static const struct config_key host_keys[] = {
    { "name", CONFIG_TEXT, FIELD(host_name), "local", .check = host_name_check },
    { "run_dir", CONFIG_TEXT, FIELD(run_dir), .fallback = "/run/berth/host" },
    { "lease", CONFIG_TEXT, FIELD(lease), "", .check = lease_check },
};

static const struct config_key log_keys[] = {
    { "level", CONFIG_CHOICE, FIELD(log_level), "info", .choices = log_levels },
};

static _Noreturn void usage_exit(const char *name, FILE *to, int status)
{
    (void)fprintf(to,
                  "Usage: %s [OPTION]...\n"
                  "One of Berth's services. `berth up` starts them all on one host.\n\n"
                  "  --config FILE  the INI file; BERTH_<SECTION>_<KEY> overrides a key\n"
                  "  --check        only validate the configuration\n"
                  "  --user UID     the user that an unprivileged service becomes\n"
                  "  --help, --version\n",
                  name);
    exit(status);
}

struct flags {
    const char *config_path;
    bool only_check;
    uint64_t user;
};

static struct flags flags_read(const char *name, int argc, char **argv)
{
    static const struct option options[] = {
        { "config", required_argument, NULL, 'c' }, { "check", no_argument, NULL, 'k' },
        { "user", required_argument, NULL, 'u' },   { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'v' },      { 0 },
    };
    struct flags flags = { 0 };
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'c') {
            flags.config_path = optarg;
        } else if (option == 'k') {
            flags.only_check = true;
        } else if (option == 'v') {
            printf("%s %s\n", name, BERTH_VERSION);
            exit(EXIT_SUCCESS);
        } else if (option == 'h') {
            usage_exit(name, stdout, EXIT_SUCCESS);
        } else if (option != 'u' || text_to_u64(optarg, UINT32_MAX - 1, &flags.user) < 0) {
            usage_exit(name, stderr, SERVICE_EXIT_CONFIG);
        }
    }
    if (optind < argc)
        usage_exit(name, stderr, SERVICE_EXIT_CONFIG);
    return flags;
}

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    return signals;
}

/* Connected now, since the socket may be out of reach once privileges are dropped. -1 without a supervisor. */
static int notify_connect(void)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    if (!path || text_copy(address.sun_path, sizeof(address.sun_path), path) < 0)
        return -1;
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
    if (address.sun_path[0] == '@')
        address.sun_path[0] = '\0';

    CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && connect(fd, (struct sockaddr *)&address, size) == 0 ? take_fd(&fd) : -1;
}

static void descriptor_limit_raise(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    limit.rlim_cur = limit.rlim_max < DESCRIPTORS_MAX ? limit.rlim_max : DESCRIPTORS_MAX;
    setrlimit(RLIMIT_NOFILE, &limit);
}

struct config_section service_bus_section(struct service *service)
{
    return (struct config_section){ "bus", bus_keys, ARRAY_SIZE(bus_keys), service };
}

void service_init(struct service *service, const char *name, int argc, char **argv,
                  const struct config_section *section)
{
    struct flags flags = flags_read(name, argc, argv);
    *service = (struct service){ .name = name, .user = (uid_t)flags.user, .config_path = flags.config_path };

    struct config_section sections[4] = {
        service_bus_section(service),
        { "host", host_keys, ARRAY_SIZE(host_keys), service },
        { "log", log_keys, ARRAY_SIZE(log_keys), service },
    };
    size_t section_count = ARRAY_SIZE(sections) - 1;
    if (section)
        sections[section_count++] = *section;
    struct error err = { 0 };
    if (config_load(flags.config_path, sections, section_count, &service->config, &err) < 0) {
        char escaped[2 * sizeof(err.message)];
        (void)fprintf(stderr, "%s\n", text_escape(err.message, strlen(err.message), escaped, sizeof(escaped)));
        exit(SERVICE_EXIT_CONFIG);
    }
    if (flags.only_check)
        exit(EXIT_SUCCESS);

    if (service->lease[0])
        (void)text_to_duration_ms(service->lease, &service->lease_ms);
    log_init(name, service->log_level);
    descriptor_limit_raise();
    service->notify_fd = notify_connect();
    (void)signal(SIGPIPE, SIG_IGN);
    sigset_t signals = stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

int service_read_section(const struct service *service, const struct config_section *section, struct error *err)
{
    /* Its text must last as long as the process. */
    static struct config *config;
    return config_load(service->config_path, section, 1, &config, err);
}

int service_drop_privileges(const struct service *service, struct error *err)
{
    uid_t user = service->user;
    if (user != 0 && getuid() != user &&
        (setgroups(0, NULL) < 0 || setresgid(user, user, user) < 0 || setresuid(user, user, user) < 0))
        return error_errno(err, -errno, "cannot become user %u", user);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, -errno, "cannot give up privileges");
    return 0;
}

static bool stop_is_pending(void)
{
    sigset_t signals = stop_signals();
    return sigtimedwait(&signals, NULL, &(struct timespec){ 0 }) > 0;
}

int service_connect(struct service *service, struct error *err)
{
    for (bool is_first = true;; is_first = false) {
        struct deadline round = deadline_in(CONNECT_ROUND_MS);
        int r = bus_connect(service->bus_url, service->bus_password, round, &service->bus, err);
        if (r == 0)
            return buckets_open(service->bus, deadline_in(BUCKETS_MS), err);
        if (!deadline_passed(round))
            return r;
        if (stop_is_pending())
            service_exit(0, err);
        if (is_first)
            log_warn("%s; waiting for it", err->message);
    }
}

void service_run(const struct service *service)
{
    static const char ready[] = "READY=1";
    log_info("ready");
    if (service->notify_fd >= 0 && send(service->notify_fd, ready, strlen(ready), 0) < 0)
        log_warn("cannot tell the supervisor: %s", strerror(errno));

    sigset_t signals = stop_signals();
    int received;
    sigwait(&signals, &received);
    log_info("stopping");
}

void service_exit(int result, const struct error *err)
{
    if (result < 0)
        log_error("%s", err->message);
    /* Other threads still run, so the libraries' exit handlers must not. */
    _exit(result < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
