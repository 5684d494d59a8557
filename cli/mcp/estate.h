/* All that one server's agent may use: the terms that the person set, and the sandboxes and snapshots made on them.
 * An ID that is not on record here is refused unasked, so nothing else of the tenant's can be reached. */
#pragma once

#include "cli/client/client.h"
#include "cli/project/folder.h"
#include "lib/id.h"

/* A key of each sandbox's metadata. */
#define ESTATE_LABEL "berth.mcp"

struct estate {
    struct client *client;
    json_t *request;      /* For every new sandbox. */
    struct folder folder; /* With an empty name, there is none to copy. */
    uint64_t sandboxes_max;
    size_t output_max_bytes;
    bool is_kept; /* When the server ends. */

    char label[ID_SIZE];
    int record_fd;     /* IDs, which the processes of all calls append. */
    off_t released_to; /* How far estate_release() has come. */
};

/* Once the terms are set. */
int estate_open(struct estate *estate, struct error *err);
void estate_clear(struct estate *estate);

int estate_add(const struct estate *estate, const char *id, struct error *err);
bool estate_has(const struct estate *estate, const char *id);

/* The API's objects for those that still exist. */
int estate_sandboxes(const struct estate *estate, json_t **out, struct error *err);
int estate_snapshots(const struct estate *estate, json_t **out, struct error *err);

/* Refuses if so many more sandboxes would be too many. Other calls wait here until this one's process has ended. */
int estate_reserve(const struct estate *estate, uint64_t count, struct error *err);

/* Deletes what was added since the last time, without waiting. Returns false, and reports it, if something stays. */
bool estate_release(struct estate *estate);
