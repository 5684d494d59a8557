#include "lib/probe.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "lib/thread.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <malloc.h>
#include <string.h>
#include <time.h>

#define CLIENT_TIMEOUT_S 10
#define HEAD_MAX_BYTES 8192
#define STATM_MAX_BYTES 256

static struct metric build = { "berth_build_info", METRIC_GAUGE, "Always 1.", { "service", "version" } };
static struct metric ready = { "berth_ready", METRIC_GAUGE, "Whether the service has started, and has the bus." };
static struct metric logged = { "berth_log_lines_total", METRIC_COUNTER, "Errors and warnings.", { "level" } };
static struct metric started = { "process_start_time_seconds", METRIC_GAUGE, "In Unix time." };
static struct metric cpu = { "process_cpu_seconds_total", METRIC_COUNTER, "In user and system mode." };
static struct metric resident = { "process_resident_memory_bytes", METRIC_GAUGE, "Shared pages included." };
static struct metric heap = { "berth_heap_bytes", METRIC_GAUGE, "Allocated, and not yet freed." };

/* NULL if it is ready. */
static const char *unreadiness(const struct service *service)
{
    if (service->phase != SERVICE_RUNNING)
        return service->phase == SERVICE_STARTING ? "starting\n" : "stopping\n";
    return bus_is_connected(service->bus) ? NULL : "the bus is down\n";
}

static void process_measure(void *service)
{
    metric_set(&ready, NULL, NULL, !unreadiness(service));
    metric_set(&logged, "error", NULL, (double)log_count(LOG_LEVEL_ERROR));
    metric_set(&logged, "warn", NULL, (double)log_count(LOG_LEVEL_WARN));
    struct timespec used;
    if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) == 0)
        metric_set(&cpu, NULL, NULL, (double)used.tv_sec + (double)used.tv_nsec / 1e9);
    CLEANUP(freep) char *pages = NULL;
    if (fs_read("/proc/self/statm", STATM_MAX_BYTES, &pages, NULL) == 0)
        metric_set(&resident, NULL, NULL, strtod(strchrnul(pages, ' '), NULL) * (double)sysconf(_SC_PAGESIZE));
    struct mallinfo2 allocated = mallinfo2();
    metric_set(&heap, NULL, NULL, (double)(allocated.uordblks + allocated.hblkhd));
}

static void reply(struct evhttp_request *request, int status, const void *text, size_t size)
{
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", "text/plain; version=0.0.4");
    evbuffer_add(evhttp_request_get_output_buffer(request), text, size);
    evhttp_send_reply(request, status, NULL, NULL);
}

static void on_metrics(struct evhttp_request *request, void *context)
{
    (void)context;
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    if (metrics_render(&text) < 0)
        evhttp_send_error(request, HTTP_INTERNAL, NULL);
    else
        reply(request, HTTP_OK, text.data, text.size);
}

/* Without a service, it only says that the process answers. */
static void on_health(struct evhttp_request *request, void *service)
{
    const char *problem = service ? unreadiness(service) : NULL;
    const char *text = problem ? problem : "ok\n";
    reply(request, problem ? HTTP_SERVUNAVAIL : HTTP_OK, text, strlen(text));
}

static void *loop_run(void *events)
{
    event_base_dispatch(events);
    return NULL;
}

int probe_start(struct service *service, int fd, struct error *err)
{
    struct event_base *events = event_base_new();
    struct evhttp *http = events ? evhttp_new(events) : NULL;
    if (!http || evhttp_set_cb(http, "/metrics", on_metrics, NULL) < 0 ||
        evhttp_set_cb(http, "/readyz", on_health, service) < 0 || evhttp_set_cb(http, "/livez", on_health, NULL) < 0 ||
        evhttp_accept_socket(http, fd) < 0)
        return error_no_memory(err);
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET);
    evhttp_set_timeout(http, CLIENT_TIMEOUT_S);
    evhttp_set_max_headers_size(http, HEAD_MAX_BYTES);
    evhttp_set_max_body_size(http, 0);

    metric_set(&build, service->name, BERTH_VERSION, 1);
    metric_set(&started, NULL, NULL, (double)clock_unix_ms() / 1000);
    metrics_on_scrape(process_measure, service);
    return thread_start("probe", loop_run, events, err);
}
