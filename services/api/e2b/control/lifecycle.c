/* The routes that change whether a sandbox runs, and until when. E2B's pause is Berth's suspend, or else its stop. */
#include "lib/cleanup.h"
#include "services/api/core/fork.h"
#include "services/api/core/worker.h"
#include "services/api/e2b/control/control.h"
#include "services/api/e2b/control/create_spec.h"
#include "services/api/e2b/control/sandbox_json.h"
#include "services/api/json/field.h"

#define HEALTH_TIMEOUT_MS 5000

/* Each operation of a request needs an ID of its own. */
static int perform(struct e2b_request *request, struct sandbox_id id, Bus__Operation__Action action,
                   Bus__Update *update, struct error *err)
{
    claim_init(&request->claim);
    const struct operation_caller caller = e2b_request_caller(request);
    Bus__ActRequest act = BUS__ACT_REQUEST__INIT;
    act.action = action;
    act.update = update;
    return operation_perform(&caller, id, &act, NULL, err);
}

/* Replaces the record with the one that has the change. */
static int configure(struct sandbox_ref *sandbox, Bus__ConfigureRequest *change, Bus__Sandbox **record,
                     struct error *err)
{
    message_free(TAKE(*record));
    return worker_call(sandbox, "configure", &change->base, &bus__sandbox__descriptor, record,
                       deadline_in(CORE_CALL_MS), err);
}

int e2b_sandbox_kill(struct e2b_request *request, struct error *err)
{
    struct sandbox_ref sandbox;
    int r = e2b_request_sandbox(request, &sandbox, err);
    if (r == 0)
        r = perform(request, sandbox.id, BUS__OPERATION__ACTION__DELETE, NULL, err);
    return r < 0 ? r : e2b_reply_status(request, 204, err);
}

static int check_daemon(const struct sandbox_ref *sandbox, struct error *err)
{
    struct guest_ref guest = { .sandbox = *sandbox, .client_fd = -1 };
    Guest__ListProcesses list = GUEST__LIST_PROCESSES__INIT;
    list.limit = 1;
    Guest__Request call = GUEST__REQUEST__INIT;
    call.call_case = GUEST__REQUEST__CALL_LIST_PROCESSES;
    call.list_processes = &list;
    int r = guest_ask(&guest, &call, NO_DATA, deadline_in(HEALTH_TIMEOUT_MS), NULL, err);
    return r < 0 ? error_wrap(err, r, "the sandbox was not paused, since its daemon does not answer") : 0;
}

/* A native checkpoint also passes through `suspending`, and then runs on. */
static bool is_surely_paused(const Bus__Sandbox *record)
{
    return e2b_state_of(record) == E2B_PAUSED && record->state != BUS__SANDBOX__STATE__SUSPENDING;
}

int e2b_sandbox_pause(struct e2b_request *request, struct error *err)
{
    bool keeps_memory = true, is_strict = false;
    if (field_flag(request->body, "memory", &keeps_memory, err) < 0 ||
        field_flag(request->body, "requireHealthyGuest", &is_strict, err) < 0)
        return -EINVAL;
    struct sandbox_ref sandbox;
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    int r = e2b_request_record(request, &sandbox, &record, err);
    if (r < 0)
        return r;
    if (is_surely_paused(record))
        return error_refuse(err, ERROR_CONFLICT, "the sandbox is already paused");

    r = is_strict ? check_daemon(&sandbox, err) : 0;
    if (r == 0)
        r = perform(request, sandbox.id, keeps_memory ? BUS__OPERATION__ACTION__SUSPEND : BUS__OPERATION__ACTION__STOP,
                    NULL, err);
    return r < 0 ? r : e2b_reply_status(request, 204, err);
}

static bool has_memory(const Bus__Sandbox *record)
{
    return record->state == BUS__SANDBOX__STATE__SUSPENDING || record->state == BUS__SANDBOX__STATE__SUSPENDED;
}

static bool differs(const Bus__Resources *wanted, const Bus__Resources *size)
{
    return (wanted->vcpu && wanted->vcpu != size->vcpu) ||
           (wanted->memory_mib && wanted->memory_mib != size->memory_mib);
}

static int reboot(struct e2b_request *request, struct sandbox_id id, Bus__Resources *size, struct error *err)
{
    Bus__Update update = BUS__UPDATE__INIT;
    update.resources = size;
    int r = perform(request, id, BUS__OPERATION__ACTION__STOP, NULL, err);
    if (r == 0 && size)
        r = perform(request, id, BUS__OPERATION__ACTION__UPDATE, &update, err);
    return r < 0 ? r : perform(request, id, BUS__OPERATION__ACTION__START, NULL, err);
}

/* Only a sandbox with no memory is stopped again by this: a second client may have booted it meanwhile. */
static int resume(struct e2b_request *request, struct sandbox_id id, const Bus__Sandbox *record, bool wants_memory,
                  Bus__Resources *size, struct error *err)
{
    if (size || (has_memory(record) && !wants_memory))
        return reboot(request, id, size, err);
    return perform(request, id, has_memory(record) ? BUS__OPERATION__ACTION__WAKE : BUS__OPERATION__ACTION__START, NULL,
                   err);
}

int e2b_sandbox_connect(struct e2b_request *request, struct error *err)
{
    Bus__ConfigureRequest change = BUS__CONFIGURE_REQUEST__INIT;
    Bus__Resources size;
    bool wants_memory = true;
    if (e2b_spec_timeout(request->body, E2B_TIMEOUT_S, &change.lifetime_ms, err) < 0 ||
        e2b_spec_size(request->body, &size, err) < 0 || field_flag(request->body, "memory", &wants_memory, err) < 0)
        return -EINVAL;

    struct sandbox_ref sandbox;
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    change.only_lengthens = true;
    int r = e2b_request_record(request, &sandbox, &record, err);
    if (r == 0)
        r = configure(&sandbox, &change, &record, err);
    if (r < 0)
        return r;
    bool is_paused = e2b_state_of(record) == E2B_PAUSED, resizes = differs(&size, record->resources);
    if (resizes && (!is_paused || (has_memory(record) && wants_memory)))
        return error_refuse(err, ERROR_INVALID,
                            "cpuCount and memoryMB can change only when a paused sandbox is rebooted");
    if (!is_paused)
        return e2b_reply(request, 200, e2b_sandbox_to_json(request, record), err);

    change.only_lengthens = !record->lifetime;
    r = resume(request, sandbox.id, record, wants_memory, resizes ? &size : NULL, err);
    if (r == 0)
        r = configure(&sandbox, &change, &record, err);
    return r < 0 ? r : e2b_reply(request, 201, e2b_sandbox_to_json(request, record), err);
}

int e2b_sandbox_set_timeout(struct e2b_request *request, struct error *err)
{
    Bus__ConfigureRequest change = BUS__CONFIGURE_REQUEST__INIT;
    if (field_require(request->body, "timeout", err) < 0 ||
        e2b_spec_timeout(request->body, 0, &change.lifetime_ms, err) < 0)
        return -EINVAL;
    struct sandbox_ref sandbox;
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    int r = e2b_request_record(request, &sandbox, &record, err);
    if (r == 0 && is_surely_paused(record))
        r = error_refuse(err, ERROR_NOT_FOUND, "the sandbox is paused: connect to it with a timeout");
    if (r == 0)
        r = configure(&sandbox, &change, &record, err);
    return r < 0 ? r : e2b_reply_status(request, 204, err);
}

int e2b_sandbox_set_retention(struct e2b_request *request, struct error *err)
{
    Bus__ConfigureRequest change = BUS__CONFIGURE_REQUEST__INIT;
    change.sets_retention = true;
    struct sandbox_ref sandbox;
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    int r = e2b_spec_retention(request->body, &change.retention_ms, err);
    if (r == 0)
        r = e2b_request_record(request, &sandbox, &record, err);
    if (r == 0)
        r = configure(&sandbox, &change, &record, err);
    return r < 0 ? r : e2b_reply_status(request, 204, err);
}

/* The parent's way of ending, with a clock of the children's own. */
static Bus__Lifetime lifetime_of_children(const Bus__Sandbox *parent, uint64_t timeout_ms)
{
    Bus__Lifetime lifetime = parent->lifetime ? *parent->lifetime : (Bus__Lifetime)BUS__LIFETIME__INIT;
    lifetime.timeout_ms = timeout_ms;
    lifetime.ends_at_ms = lifetime.ended_at_ms = 0;
    return lifetime;
}

int e2b_sandbox_fork(struct e2b_request *request, struct error *err)
{
    uint32_t count = 1;
    uint64_t timeout_ms = 0;
    if (field_u32(request->body, "count", 1, FORK_CHILDREN_MAX, &count, err) < 0 ||
        e2b_spec_timeout(request->body, E2B_BRIEF_TIMEOUT_S, &timeout_ms, err) < 0)
        return -EINVAL;
    struct sandbox_ref sandbox;
    CLEANUP(message_freep) Bus__Sandbox *parent = NULL;
    int r = e2b_request_record(request, &sandbox, &parent, err);
    if (r < 0)
        return r;
    if (is_surely_paused(parent))
        return error_refuse(err, ERROR_CONFLICT, "the sandbox is paused: connect to it first");

    const struct operation_caller caller = e2b_request_caller(request);
    Bus__Lifetime lifetime = lifetime_of_children(parent, timeout_ms);
    CLEANUP(fork_result_clear) struct fork_result result = { 0 };
    r = fork_sandbox(&caller, sandbox.id, count, NULL, &lifetime, &result, err);
    if (r < 0)
        return r;

    CLEANUP(json_decrefp) json_t *entries = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *entry = i < result.count
                            ? json_pack("{so}", "sandbox", e2b_sandbox_to_json(request, result.children[i]))
                            : json_pack("{s{si ss}}", "error", "code", 404, "message", "the child has ended already");
        if (json_array_append_new(entries, entry) < 0)
            return error_no_memory(err);
    }
    return e2b_reply(request, 201, TAKE(entries), err);
}
