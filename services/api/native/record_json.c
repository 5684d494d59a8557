#include "services/api/native/record_json.h"

#include "lib/message.h"
#include "lib/names.h"
#include "services/api/core/snapshot.h"
#include "services/api/json/value.h"
#include "services/api/native/failure.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

static json_t *count_or_null(uint32_t count)
{
    return count ? json_integer(count) : json_null();
}

json_t *resources_to_json(const Bus__Resources *resources)
{
    const Bus__Resources none = BUS__RESOURCES__INIT;
    const Bus__Resources *size = resources ? resources : &none;
    return json_pack("{so so so}", "vcpu", count_or_null(size->vcpu), "memory_mib", count_or_null(size->memory_mib),
                     "disk_mib", count_or_null(size->disk_mib));
}

static json_t *metadata_to_json(const Bus__Sandbox *sandbox)
{
    CLEANUP(json_decrefp) json_t *metadata = json_object();
    for (size_t i = 0; i < sandbox->n_metadata; i++) {
        const Bus__MetadataEntry *entry = sandbox->metadata[i];
        json_t *value;
        if (entry->value_case == BUS__METADATA_ENTRY__VALUE_TEXT)
            value = value_text(entry->text);
        else if (entry->value_case == BUS__METADATA_ENTRY__VALUE_FLAG)
            value = json_boolean(entry->flag);
        else
            value = json_integer(entry->number);
        if (json_object_set_new(metadata, entry->key, value) < 0)
            return NULL;
    }
    return TAKE(metadata);
}

json_t *labels_to_json(const char *const *labels, size_t count)
{
    CLEANUP(json_decrefp) json_t *object = json_object();
    for (size_t i = 0; i < count; i++) {
        const char *equals = strchr(labels[i], '=');
        if (equals && json_object_setn_new(object, labels[i], (size_t)(equals - labels[i]), value_text(equals + 1)) < 0)
            return NULL;
    }
    return TAKE(object);
}

static json_t *conditions_to_json(const Bus__Sandbox *sandbox)
{
    bool is_running = sandbox->state == BUS__SANDBOX__STATE__RUNNING;
    const char *reason = sandbox->failure_reason[0] ? sandbox->failure_reason : state_name(sandbox->state);
    return json_pack("[{ss ss so so}]", "condition_type", "ready", "status", is_running ? "true" : "false", "reason",
                     value_text(reason), "message", value_text(sandbox->failure_message));
}

static json_t *idle_timeout_to_json(const Bus__IdlePolicy *idle)
{
    return idle && idle->timeout_ms ? json_sprintf("%" PRIu64 "s", (idle->timeout_ms + 999) / 1000) : json_null();
}

static json_t *recovery_to_json(const Bus__Recovery *recovery)
{
    if (!recovery || recovery->count == 0)
        return json_null();
    return json_pack("{so so so so so}", "count", value_u64(recovery->count), "recovered_at",
                     value_time((int64_t)recovery->at_ms), "reason", value_text(recovery->reason), "message",
                     value_text(recovery->message), "checkpoint_at", value_time((int64_t)recovery->checkpoint_at_ms));
}

json_t *sandbox_to_json(const Bus__Sandbox *sandbox)
{
    /* A lifetime takes the idle policy's place. */
    const Bus__IdlePolicy *idle = sandbox->lifetime ? NULL : sandbox->idle;
    uint64_t expires_at_ms = sandbox->lifetime ? sandbox->lifetime->ends_at_ms : sandbox->expires_at_ms;
    const char *idle_action = NULL;
    if (idle && idle->timeout_ms)
        idle_action = idle->deletes ? "delete" : "suspend";
    const struct member members[] = {
        { "id", value_text(sandbox->id) },
        { "name", value_text_or_null(sandbox->name) },
        { "state", value_text(state_name(sandbox->state)) },
        { "failure_code", value_text_or_null(sandbox->state == BUS__SANDBOX__STATE__FAILED ? "runtime_failure" : "") },
        { "conditions", conditions_to_json(sandbox) },
        { "template", value_text(sandbox->template_name) },
        { "template_digest", value_text_or_null(sandbox->template_digest) },
        { "resources", resources_to_json(sandbox->requested) },
        { "allocated", resources_to_json(sandbox->resources) },
        { "metadata", metadata_to_json(sandbox) },
        { "expires_at", value_time((int64_t)expires_at_ms) },
        { "idle_timeout", idle_timeout_to_json(idle) },
        { "idle_action", value_text_or_null(idle_action ? idle_action : "") },
        { "created_at", value_time((int64_t)sandbox->created_at_ms) },
        { "updated_at", value_time((int64_t)sandbox->updated_at_ms) },
        { "host", value_text(sandbox->host) },
        { "host_labels", labels_to_json(sandbox->host_labels, sandbox->n_host_labels) },
        { "driver", value_text_or_null(sandbox->driver) },
        { "accel", value_text_or_null(sandbox->accel) },
        { "parent_id", value_text_or_null(sandbox->parent_id) },
        { "snapshot_id", value_text_or_null(sandbox->snapshot_id) },
        { "rolling_snapshots", json_boolean(sandbox->takes_rolling_snapshots) },
        { "uploaded_at", value_time(sandbox->upload ? (int64_t)sandbox->upload->taken_at_ms : 0) },
        { "recovery", recovery_to_json(sandbox->recovery) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

json_t *snapshot_to_json(const Bus__Snapshot *snapshot)
{
    const struct member members[] = {
        { "id", value_text(snapshot->id) },
        { "sandbox_id", value_text(snapshot->sandbox_id) },
        { "snapshot_type", value_text(snapshot->type == BUS__SNAPSHOT__TYPE__DISK ? "disk" : "full") },
        { "state", value_text(snapshot->failure_reason[0] ? "failed" : "ready") },
        { "label", value_text_or_null(snapshot_label(snapshot)) },
        { "retention_tier", value_text_or_null(snapshot->tier) },
        { "size_bytes", value_u64(snapshot->size_bytes) },
        { "resources", resources_to_json(snapshot->resources) },
        { "template", value_text(snapshot->template_name) },
        { "template_digest", value_text_or_null(snapshot->template_digest) },
        { "failure_reason", value_text_or_null(snapshot->failure_reason) },
        { "created_at", value_time((int64_t)snapshot->created_at_ms) },
        { "standstill_us", value_u64(snapshot->standstill_us) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

json_t *idle_deadline_to_json(const Bus__Sandbox *sandbox)
{
    return json_pack("{ss so so}", "sandbox_id", sandbox->id, "idle_timeout", idle_timeout_to_json(sandbox->idle),
                     "expires_at", value_time((int64_t)sandbox->expires_at_ms));
}

static const char *operation_state_name(Bus__Operation__State state)
{
    static const char *const names[] = {
        [BUS__OPERATION__STATE__QUEUED] = "queued",
        [BUS__OPERATION__STATE__RUNNING] = "running",
        [BUS__OPERATION__STATE__SUCCEEDED] = "succeeded",
        [BUS__OPERATION__STATE__FAILED] = "failed",
    };
    return (size_t)state < ARRAY_SIZE(names) ? names[state] : "running";
}

static json_t *operation_kind(const Bus__Operation *operation)
{
    if (operation->action == BUS__OPERATION__ACTION__ENABLE_SNAPSHOTS)
        return json_string("enable_sandbox_snapshots");
    if (operation->action == BUS__OPERATION__ACTION__DISABLE_SNAPSHOTS)
        return json_string("disable_sandbox_snapshots");
    return json_sprintf("%s_sandbox", action_name(operation->action));
}

static json_t *result_to_json(const Bus__Operation *operation)
{
    if (operation->state != BUS__OPERATION__STATE__SUCCEEDED)
        return json_null();
    json_t *response = operation->snapshot_id[0] ? json_pack("{ss}", "snapshot_id", operation->snapshot_id) : NULL;
    return json_pack("{ss ss ss ss? so?}", "type", "sandbox", "sandbox_id", operation->sandbox_id, "state",
                     state_name(operation->result_state), "action",
                     operation->action == BUS__OPERATION__ACTION__CREATE ? NULL : action_name(operation->action),
                     "controller_response", response);
}

static json_t *terminal_error_to_json(const Bus__Operation *operation, const struct error *cause)
{
    const char *reason = error_get_detail(cause, "reason");
    return json_pack("{ss so so so*}", "operation_id", operation->id, "kind", operation_kind(operation), "message",
                     value_text(cause->message), "reason", reason ? value_text(reason) : NULL);
}

json_t *operation_to_json(const Bus__Operation *operation)
{
    bool has_failed = operation->state == BUS__OPERATION__STATE__FAILED;
    struct error cause = { 0 };
    if (has_failed && operation->failure)
        (void)failure_to_error(operation->failure, &cause);
    const char *code = cause.kind == ERROR_INTERNAL ? "operation_failed" : failure_code(&cause);
    uint64_t updated_at_ms = MAX(operation->created_at_ms, MAX(operation->started_at_ms, operation->completed_at_ms));

    const struct member members[] = {
        { "id", value_text(operation->id) },
        { "kind", operation_kind(operation) },
        { "state", value_text(operation_state_name(operation->state)) },
        { "target_type", value_text("sandbox") },
        { "target_id", value_text(operation->sandbox_id) },
        { "progress_message", value_text(has_failed ? cause.message : operation_state_name(operation->state)) },
        { "terminal_error_code", has_failed ? value_text(code) : json_null() },
        { "terminal_error", has_failed ? terminal_error_to_json(operation, &cause) : json_null() },
        { "result", result_to_json(operation) },
        { "created_at", value_time((int64_t)operation->created_at_ms) },
        { "started_at", value_time((int64_t)operation->started_at_ms) },
        { "completed_at", value_time((int64_t)operation->completed_at_ms) },
        { "updated_at", value_time((int64_t)updated_at_ms) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

const char *operation_event_type(const Bus__Event *event)
{
    static const char *const types[] = {
        [BUS__EVENT__KIND__CREATED] = "operation.created",   [BUS__EVENT__KIND__CLAIMED] = "operation.claimed",
        [BUS__EVENT__KIND__REQUEUED] = "operation.requeued", [BUS__EVENT__KIND__COMPLETED] = "operation.completed",
        [BUS__EVENT__KIND__FAILED] = "operation.failed",
    };
    return (size_t)event->kind < ARRAY_SIZE(types) ? types[event->kind] : "operation.error";
}

json_t *operation_event_to_json(const Bus__Event *event)
{
    const struct member members[] = {
        { "operation_id", value_text(event->operation ? event->operation->id : "") },
        { "sequence", value_u64(event->sequence) },
        { "event_type", value_text(operation_event_type(event)) },
        { "event", event->operation ? operation_to_json(event->operation) : json_null() },
        { "created_at", value_time((int64_t)event->created_at_ms) },
    };
    return value_object(members, ARRAY_SIZE(members));
}
