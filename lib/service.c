#include "lib/service.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/confinement.h"
#include "lib/id.h"
#include "lib/listener.h"
#include "lib/log.h"
#include "lib/probe.h"
#include "lib/text.h"

#include <getopt.h>
#include <malloc.h>
#include <pwd.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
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

static const char *const log_formats[] = { "text", "json", NULL };

static const struct {
    const char *program, *bus_user, *probe_key;
    enum confinement confinement;
} kinds[SERVICE_KINDS] = {
    [SERVICE_API] = { "berth-api", BUS_USER_API, "api", CONFINE_STATELESS },
    [SERVICE_SCHEDULER] = { "berth-scheduler", BUS_USER_SCHEDULER, "scheduler", CONFINE_STATELESS },
    [SERVICE_BROKER] = { "berth-credbroker", BUS_USER_BROKER, "broker", CONFINE_BROKER },
    [SERVICE_WORKER] = { "berth-vmm-worker", BUS_USER_HOST, "worker", CONFINE_WORKER },
    [SERVICE_GATEWAY] = { "berth-gateway", BUS_USER_HOST, "gateway", CONFINE_STATELESS },
};

static const struct config_key host_keys[] = {
    { "name", CONFIG_TEXT, FIELD(host_name), "local", .check = host_name_check },
    { "run_dir", CONFIG_TEXT, FIELD(run_dir), .fallback = "/run/berth/host" },
    { "lease", CONFIG_TEXT, FIELD(lease), "", .check = lease_check },
    { "stop_timeout", CONFIG_DURATION, FIELD(stop_timeout_ms), "20s" },
};

static const struct config_key log_keys[] = {
    { "level", CONFIG_CHOICE, FIELD(log_level), "info", .choices = log_levels },
    { "format", CONFIG_CHOICE, FIELD(log_format), "text", .choices = log_formats },
};

static _Noreturn void usage_exit(const char *name, FILE *to, int status)
{
    (void)fprintf(to,
                  "Usage: %s [OPTION]...\n"
                  "One of Berth's services. `berth up` starts them all on one host.\n\n"
                  "  --config FILE  the INI file; BERTH_<SECTION>_<KEY> overrides a key\n"
                  "  --check        only validate the configuration\n"
                  "  --user USER    the name or number of the user that an unprivileged service becomes\n"
                  "  --help, --version\n",
                  name);
    exit(status);
}

struct flags {
    const char *config_path;
    bool only_check;
    const char *user;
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
        } else if (option == 'u') {
            flags.user = optarg;
        } else {
            usage_exit(name, stderr, SERVICE_EXIT_CONFIG);
        }
    }
    if (optind < argc)
        usage_exit(name, stderr, SERVICE_EXIT_CONFIG);
    return flags;
}

/* A number needs no account, and is the group's too. */
static int user_find(const char *text, struct service *service, struct error *err)
{
    uint64_t number = 0;
    const struct passwd *account = NULL;
    if (text_to_u64(text, UINT32_MAX - 1, &number) < 0 && !(account = getpwnam(text)))
        return error_refuse(err, ERROR_INVALID, "--user: there is no user \"%s\"", text);
    service->user = account ? account->pw_uid : (uid_t)number;
    service->group = account ? account->pw_gid : (gid_t)number;
    return 0;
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

static int settings_load(struct service *service, enum service_kind kind, const struct config_section *own,
                         struct error *err)
{
    static struct config_key probe_keys[SERVICE_KINDS];
    static const char *probe_addresses[SERVICE_KINDS];
    for (size_t i = 0; i < SERVICE_KINDS; i++)
        probe_keys[i] =
            (struct config_key){ kinds[i].probe_key, CONFIG_TEXT, i * sizeof(char *), .check = listener_check };

    const struct config_section sections[] = {
        bus_access_section(&service->bus_access),           { "host", host_keys, ARRAY_SIZE(host_keys), service },
        { "log", log_keys, ARRAY_SIZE(log_keys), service }, { "metrics", probe_keys, SERVICE_KINDS, probe_addresses },
        own ? *own : (struct config_section){ 0 },
    };
    int r = config_load(service->config_path, sections, ARRAY_SIZE(sections) - !own, &service->config, err);
    if (r < 0)
        return r;
    service->probe_address = probe_addresses[kind];
    bool is_host = kind == SERVICE_WORKER || kind == SERVICE_GATEWAY;
    return bus_access_load(&service->bus_access, kinds[kind].bus_user, is_host ? service->host_name : NULL, err);
}

void service_init(struct service *service, enum service_kind kind, int argc, char **argv,
                  const struct config_section *section)
{
    /* cnats takes 8 MiB at each reconnection. Left to itself, malloc would come to keep such a block in every arena. */
    (void)mallopt(M_MMAP_THRESHOLD, 4 << 20);
    (void)mallopt(M_TRIM_THRESHOLD, 4 << 20);
    const char *name = kinds[kind].program;
    struct flags flags = flags_read(name, argc, argv);
    *service = (struct service){ .kind = kind, .name = name, .probe_fd = -1, .config_path = flags.config_path };

    struct error err = { 0 };
    if ((flags.user && user_find(flags.user, service, &err) < 0) || settings_load(service, kind, section, &err) < 0) {
        char escaped[2 * sizeof(err.message)];
        (void)fprintf(stderr, "%s\n", text_escape(err.message, strlen(err.message), escaped, sizeof(escaped)));
        exit(SERVICE_EXIT_CONFIG);
    }
    if (flags.only_check)
        exit(EXIT_SUCCESS);

    if (service->lease[0])
        (void)text_to_duration_ms(service->lease, &service->lease_ms);
    log_init(name, service->log_level, service->log_format ? log_print_json : log_print_text);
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

int service_confine(struct service *service, struct error *err)
{
    /* First, since its port may be one that only root can bind. */
    if (*service->probe_address && (service->probe_fd = listener_open(service->probe_address, err)) < 0)
        return service->probe_fd;
    uid_t user = service->kind == SERVICE_WORKER ? 0 : service->user;
    return confinement_enter(kinds[service->kind].confinement, user, service->group, err);
}

static bool stop_is_pending(void)
{
    sigset_t signals = stop_signals();
    return sigtimedwait(&signals, NULL, &(struct timespec){ 0 }) > 0;
}

static void on_expulsion(void)
{
    struct error err = { 0 };
    service_exit(error_set(&err, -EKEYREVOKED, "the bus no longer accepts this service's credentials"), &err);
}

int service_connect(struct service *service, struct error *err)
{
    int r = service->probe_fd >= 0 ? probe_start(service, service->probe_fd, err) : 0;
    if (r < 0)
        return r;
    for (bool is_first = true;; is_first = false) {
        struct deadline round = deadline_in(CONNECT_ROUND_MS);
        r = bus_connect(&service->bus_access, round, &service->bus, err);
        if (r == 0)
            break;
        if (!deadline_passed(round))
            return r;
        if (stop_is_pending())
            service_exit(0, err);
        if (is_first)
            log_warn("%s; waiting for it", err->message);
    }
    bus_on_expulsion(service->bus, on_expulsion);
    return buckets_open(service->bus, deadline_in(BUCKETS_MS), err);
}

struct deadline service_run(struct service *service)
{
    static const char ready[] = "READY=1";
    service->phase = SERVICE_RUNNING;
    log_info("ready");
    if (service->notify_fd >= 0 && send(service->notify_fd, ready, strlen(ready), 0) < 0)
        log_warn("cannot tell the supervisor: %s", strerror(errno));

    sigset_t signals = stop_signals();
    int received;
    sigwait(&signals, &received);
    service->phase = SERVICE_STOPPING;
    log_info("stopping");
    struct deadline deadline = deadline_in(service->stop_timeout_ms);
    bus_stop_serving(service->bus, deadline);
    return deadline;
}

void service_exit(int result, const struct error *err)
{
    if (result < 0)
        log_error("cannot go on: %s", err->message);
    /* Other threads still run, so the libraries' exit handlers must not. */
    _exit(result < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
