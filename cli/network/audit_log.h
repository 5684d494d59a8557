/* Reads a sandbox's audit log a record at a time, from the API or from an export. An export is the records, one to a
 * line, and then a line that holds {"seal": ...}. */
#pragma once

#include "cli/client/call.h"

#include <stdio.h>

struct audit_visitor {
    int (*visit)(void *context, const json_t *record, struct error *err);
    void *context;
};

/* `seal` is the one that came with the last page. */
int audit_log_read(struct client *client, const struct api_path *path, struct audit_visitor visitor, json_t **seal,
                   struct error *err);

/* Goes on with new records until the server ends the stream, and resumes after a break. */
int audit_log_follow(struct client *client, const struct api_path *path, struct audit_visitor visitor,
                     struct error *err);

int audit_export_read(FILE *file, struct audit_visitor visitor, json_t **seal, struct error *err);
