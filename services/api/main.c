/* berth-api: the HTTP front. */
#include "lib/cleanup.h"
#include "lib/listener.h"
#include "lib/log.h"
#include "lib/service.h"
#include "services/api/console/console.h"
#include "services/api/core/core.h"
#include "services/api/core/ticket.h"
#include "services/api/e2b/router.h"
#include "services/api/http/certificate.h"
#include "services/api/http/server.h"
#include "services/api/native/router.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

struct settings {
    const char *listen;
    const char *profiles_dir;
    const char *sandbox_domain;
    const char *tls_certificate, *tls_key;
    uint64_t max_connections, buffer_mib, tenant_cpu_percent;
    uint64_t client_timeout_ms;
};

static const struct config_key keys[] = {
    { "listen", CONFIG_TEXT, offsetof(struct settings, listen), "127.0.0.1:8080", .check = listener_check },
    { "profiles_dir", CONFIG_TEXT, offsetof(struct settings, profiles_dir), "/etc/berth/profiles" },
    { "sandbox_domain", CONFIG_TEXT, offsetof(struct settings, sandbox_domain), "" },
    { "tls_certificate", CONFIG_TEXT, offsetof(struct settings, tls_certificate) },
    { "tls_key", CONFIG_TEXT, offsetof(struct settings, tls_key) },
    { "max_connections", CONFIG_NUMBER, offsetof(struct settings, max_connections), "4096", .min = 1, .max = 100000 },
    { "buffer_mib", CONFIG_NUMBER, offsetof(struct settings, buffer_mib), "1024", .min = 128, .max = 1 << 20 },
    { "tenant_cpu_percent", CONFIG_NUMBER, offsetof(struct settings, tenant_cpu_percent), "10", .max = 100 },
    { "client_timeout", CONFIG_DURATION, offsetof(struct settings, client_timeout_ms), "75s" },
};

static void fit_process(const struct settings *settings)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        if (setrlimit(RLIMIT_NOFILE, &files) < 0 ||
            files.rlim_cur < (*settings->tls_key ? 4 : 2) * settings->max_connections)
            log_warn("the limit on open files is too low for api.max_connections");
    }
    /* By default each of many threads gets a heap of its own, and keeps the buffers that it has freed. */
    (void)mallopt(M_ARENA_MAX, 2);
    /* Streams take and free a chunk at a time, which should not mean mapping it each time. */
    (void)mallopt(M_MMAP_THRESHOLD, 1 << 20);
    (void)signal(SIGPIPE, SIG_IGN);
}

static int handle(void *context, struct http_exchange *http, struct error *err)
{
    const struct e2b_dialect *e2b = context;
    if (e2b_claims(http))
        return e2b_handle(e2b, http, err);
    return console_claims(http) ? console_handle(http, err) : router_handle(e2b->core, http, err);
}

static int serve(struct service *service, const struct settings *settings, struct error *err)
{
    static struct core core;
    static struct e2b_dialect e2b = { &core };
    e2b.sandbox_domain = settings->sandbox_domain;
    core.profiles_dir = settings->profiles_dir;
    core.is_pool = service->lease_ms != 0;
    fit_process(settings);
    int listen_fd = listener_open(settings->listen, err);
    if (listen_fd < 0)
        return listen_fd;
    int r = service_confine(service, err);
    if (r < 0)
        return r;
    /* As the user that will have to read the next pair. */
    struct certificate *certificate = NULL;
    if (!*settings->tls_certificate != !*settings->tls_key)
        return error_refuse(err, ERROR_INVALID, "api.tls_certificate and api.tls_key go together: set both");
    if (*settings->tls_key &&
        (r = certificate_open(settings->tls_certificate, settings->tls_key, &certificate, err)) < 0)
        return r;
    r = service_connect(service, err);
    if (r < 0)
        return r;
    r = tickets_start(
        (struct ticket_limits){ settings->max_connections, settings->buffer_mib << 20, settings->tenant_cpu_percent },
        err);
    if (r < 0)
        return r;
    r = core_start(&core, service->bus, err);
    if (r < 0)
        return r;

    const struct http_server_options options = {
        .listen_fd = listen_fd,
        .certificate = certificate,
        .connections_max = (unsigned)settings->max_connections,
        .client_timeout_ms = settings->client_timeout_ms,
        .handle = handle,
        .context = &e2b,
    };
    r = http_server_start(&options, err);
    if (r < 0)
        return r;
    log_info("listening on %s", settings->listen);
    http_server_stop(service_run(service));
    return 0;
}

int main(int argc, char **argv)
{
    static struct settings settings;
    static struct service service;
    const struct config_section section = { "api", keys, ARRAY_SIZE(keys), &settings };
    service_init(&service, SERVICE_API, argc, argv, &section);

    struct error err = { 0 };
    service_exit(serve(&service, &settings, &err), &err);
}
