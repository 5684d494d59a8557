/* simulated-workers HOSTS SANDBOXES: many workers in one process, for the benchmark of scale. They run no VM and keep
 * no database. On the bus they do for a create what a real one does: record the operation and the sandbox, report,
 * and answer. After a first create, a line of input has them add that tenant's sandboxes up to SANDBOXES. */
#include "lib/bus_private.h"
#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/text.h"
#include "lib/workqueue.h"
#include "proto/scheduler.pb-c.h"
#include "proto/worker.pb-c.h"

#include <stdatomic.h>
#include <string.h>

#define HOST_PREFIX "simulated-"
#define HOSTS_MAX 10000
#define SANDBOXES_PER_HOST 16000
#define THREADS 32
#define TIMEOUT_MS 60000
#define WRITES_IN_FLIGHT 1024

static Bus__Resources size = { PROTOBUF_C_MESSAGE_INIT(&bus__resources__descriptor), 1, 1024, 10240 };
static struct bus *bus;
static struct workqueue *pool;
static atomic_uint live_counts[HOSTS_MAX];
static struct tenant_id first_tenant;
static atomic_flag has_tenant = ATOMIC_FLAG_INIT;

struct host_name {
    char text[NAME_SIZE];
};

static struct host_name name_of(uint64_t host)
{
    struct host_name name;
    text_format(name.text, sizeof(name.text), HOST_PREFIX "%ju", (uintmax_t)host);
    return name;
}

static int report(uint64_t number, struct error *err)
{
    Bus__TemplateSize booted = BUS__TEMPLATE_SIZE__INIT;
    booted.resources = &size;
    Bus__Template template = BUS__TEMPLATE__INIT;
    template.name = "base";
    template.n_sizes = 1;
    template.sizes = &(Bus__TemplateSize *){ &booted };

    struct host_name name = name_of(number);
    Bus__Host host = BUS__HOST__INIT;
    host.format = RECORD_FORMAT;
    host.name = name.text;
    host.driver = "simulated";
    host.accepting = true;
    host.cores = 64;
    host.largest = host.defaults = &size;
    host.sandboxes_max = SANDBOXES_PER_HOST;
    host.vcpu_used = host.sandboxes_live = live_counts[number];
    host.memory_total_mib = (uint64_t)SANDBOXES_PER_HOST * size.memory_mib;
    host.memory_free_mib = host.memory_total_mib - (uint64_t)host.sandboxes_live * size.memory_mib;
    host.n_templates = 1;
    host.templates = &(Bus__Template *){ &template };
    return bucket_put(bus, BUCKET_HOSTS, name.text, &host.base, err);
}

static Bus__Sandbox sandbox_of(const char *id, const char *tenant, const char *host)
{
    Bus__Sandbox sandbox = BUS__SANDBOX__INIT;
    sandbox.format = RECORD_FORMAT;
    sandbox.id = id;
    sandbox.tenant = tenant;
    sandbox.host = host;
    sandbox.generation = 1;
    sandbox.state = BUS__SANDBOX__STATE__RUNNING;
    sandbox.template_name = "base";
    sandbox.driver = "simulated";
    sandbox.resources = &size;
    sandbox.created_at_ms = sandbox.updated_at_ms = clock_unix_ms();
    return sandbox;
}

static struct bus_caller caller_of(natsMsg *message)
{
    struct bus_caller caller = { bus };
    text_copy(caller.subject, sizeof(caller.subject), natsMsg_GetReply(message));
    return caller;
}

static int create(natsMsg *message, const struct bus_caller *caller, struct error *err)
{
    uint64_t host = strtoul(natsMsg_GetSubject(message) + strlen("worker." HOST_PREFIX), NULL, 10) % HOSTS_MAX;
    CLEANUP(message_freep) Bus__CreateRequest *request = nats_message_unpack(message, &bus__create_request__descriptor);
    if (!request || !request->target)
        return error_refuse(err, ERROR_INVALID, "malformed create");
    if (!atomic_flag_test_and_set(&has_tenant))
        tenant_id_parse(request->target->tenant, &first_tenant);

    struct host_name name = name_of(host);
    Bus__Sandbox sandbox = sandbox_of(request->target->sandbox_id, request->target->tenant, name.text);
    Bus__Operation operation = BUS__OPERATION__INIT;
    operation.format = RECORD_FORMAT;
    operation.id = request->operation_id;
    operation.tenant = sandbox.tenant;
    operation.sandbox_id = sandbox.id;
    operation.host = name.text;
    operation.state = BUS__OPERATION__STATE__SUCCEEDED;
    operation.result_state = sandbox.state;
    operation.created_at_ms = operation.started_at_ms = operation.completed_at_ms = sandbox.created_at_ms;

    int r = bucket_put(bus, BUCKET_SANDBOXES, sandbox.id, &sandbox.base, err);
    if (r == 0)
        r = bucket_put(bus, BUCKET_OPERATIONS, operation.id, &operation.base, err);
    if (r < 0)
        return r;
    bus_reply(caller, &operation.base);
    live_counts[host]++;
    return report(host, err);
}

static void create_run(void *argument)
{
    CLEANUP(nats_message_freep) natsMsg *message = argument;
    struct bus_caller caller = caller_of(message);
    struct error err = { 0 };
    if (create(message, &caller, &err) < 0)
        bus_reply_error(&caller, &err);
}

static void on_request(natsConnection *connection, natsSubscription *subscription, natsMsg *message, void *closure)
{
    (void)connection, (void)subscription, (void)closure;
    const char *method = strrchr(natsMsg_GetSubject(message), '.');
    if (strcmp(method, ".create") == 0 && workqueue_submit(pool, create_run, message) == 0)
        return;
    struct bus_caller caller = caller_of(message);
    if (strcmp(method, ".ping") == 0)
        bus_reply(&caller, NULL);
    natsMsg_Destroy(message);
}

static bool write_later(const char *bucket, const char *key, const ProtobufCMessage *value)
{
    char subject[BUS_SUBJECT_SIZE];
    text_format(subject, sizeof(subject), "$KV.%s.%s", bucket, key);
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    return message_pack(value, &packed) == 0 &&
           js_PublishAsync(bus->jetstream, subject, packed.data, (int)packed.len, NULL) == NATS_OK;
}

static int fill(uint64_t hosts, uint64_t sandboxes, struct error *err)
{
    for (uint64_t i = 1; i < sandboxes; i++) {
        struct sandbox_id id = sandbox_id_new();
        struct host_name name = name_of(i % hosts);
        Bus__Sandbox sandbox = sandbox_of(id.text, first_tenant.text, name.text);
        Bus__Owner owner = BUS__OWNER__INIT;
        owner.format = RECORD_FORMAT;
        owner.host = name.text;
        owner.generation = 1;
        live_counts[i % hosts]++;

        bool waits = i % WRITES_IN_FLIGHT == 0 || i == sandboxes - 1;
        if (!write_later("owners", id.text, &owner.base) || !write_later("sandboxes", id.text, &sandbox.base) ||
            (waits && js_PublishAsyncComplete(bus->jetstream, &(jsPubOptions){ .MaxWait = TIMEOUT_MS }) != NATS_OK))
            return error_set(err, -EIO, "cannot write the sandboxes");
    }
    return 0;
}

/* Ends with a line of output. */
static int report_all(uint64_t hosts, struct error *err)
{
    for (uint64_t host = 0; host < hosts; host++) {
        int r = report(host, err);
        if (r < 0)
            return r;
    }
    return puts("reported") < 0 || fflush(stdout) != 0 ? error_errno(err, -errno, "cannot write") : 0;
}

static int simulate(uint64_t hosts, uint64_t sandboxes, struct error *err)
{
    const char *url = getenv("BERTH_BUS_URL");
    const char *password = getenv("BERTH_BUS_PASSWORD");
    int r = bus_connect(&(struct bus_access){ url ? url : "", password ? password : "" }, deadline_in(TIMEOUT_MS), &bus,
                        err);
    if (r == 0)
        r = buckets_open(bus, deadline_in(TIMEOUT_MS), err);
    if (r < 0)
        return r;

    natsSubscription *requests = NULL;
    pool = workqueue_new(THREADS, WRITES_IN_FLIGHT);
    if (!pool || natsConnection_Subscribe(&requests, bus->connection, "worker.*.*", on_request, NULL) != NATS_OK)
        return error_set(err, -EIO, "cannot serve");
    r = report_all(hosts, err);
    while (r == 0 && getchar() != EOF) {
        r = fill(hosts, sandboxes, err);
        if (r == 0)
            r = report_all(hosts, err);
    }
    return r;
}

int main(int argc, char **argv)
{
    uint64_t hosts = 0;
    uint64_t sandboxes = 0;
    struct error err = { .message = "usage: simulated-workers HOSTS SANDBOXES" };
    if (argc == 3 && text_to_u64(argv[1], HOSTS_MAX, &hosts) == 0 && hosts > 0 &&
        text_to_u64(argv[2], hosts * SANDBOXES_PER_HOST, &sandboxes) == 0 && simulate(hosts, sandboxes, &err) == 0)
        _exit(EXIT_SUCCESS);
    (void)fprintf(stderr, "%s\n", err.message);
    _exit(EXIT_FAILURE);
}
