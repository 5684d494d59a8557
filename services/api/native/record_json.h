/* The stored records as clients see them. Each gives a new reference, or NULL without memory. */
#pragma once

#include "proto/worker.pb-c.h"

#include <jansson.h>

json_t *sandbox_to_json(const Bus__Sandbox *sandbox);
json_t *snapshot_to_json(const Bus__Snapshot *snapshot);
json_t *operation_to_json(const Bus__Operation *operation);

/* Each that is 0, or all if `resources` is NULL, is null. */
json_t *resources_to_json(const Bus__Resources *resources);

/* {sandbox_id, idle_timeout, expires_at} */
json_t *idle_deadline_to_json(const Bus__Sandbox *sandbox);

const char *operation_event_type(const Bus__Event *event);
json_t *operation_event_to_json(const Bus__Event *event);

/* An object, from a list of KEY=VALUE. */
json_t *labels_to_json(const char *const *labels, size_t count);
