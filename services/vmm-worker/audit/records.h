/* What each kind of audit record says. All return a new object, or NULL without memory. */
#pragma once

#include "proto/audit.pb-c.h"
#include "proto/worker.pb-c.h"

#include <jansson.h>
#include <stdbool.h>

struct lifecycle_event {
    const char *operation_id; /* NULL for what happened unasked. */
    const char *action;
    Bus__Sandbox__State state;
    bool is_automatic;
    const char *error;       /* Or NULL. */
    const char *snapshot_id; /* That it took or started from; or empty, or NULL. */
};

json_t *audit_record_of_lifecycle(const struct lifecycle_event *event);
json_t *audit_record_of_exec(const Bus__ExecEvent *event, uint64_t time_ms);

/* For the gateway's kinds: DNS, egress and credential. NULL for any other. */
json_t *audit_record_of_traffic(const Bus__AuditEvent *event);
