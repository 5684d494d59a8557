/* The files that differ between two snapshots, or since one. */
#pragma once

#include "cli/client/client.h"
#include "lib/buffer.h"
#include "lib/id.h"

#include <jansson.h>

struct changes_query {
    struct sandbox_id sandbox;
    struct snapshot_id from;
    struct snapshot_id to; /* Empty for the present. */
    const char *path;      /* Optional. */
};

int changes_get(struct client *client, const struct changes_query *query, json_t **out, struct error *err);

/* Appends a line: A, M or D, and the path with its control characters escaped. */
int change_describe(const json_t *change, struct buffer *out, struct error *err);
