/* To E2B a snapshot is a template: it is named by its ID or its label, with a tag. */
#pragma once

#include "services/api/core/snapshot.h"
#include "services/api/e2b/request.h"

/* A template's or a snapshot's name, without the tag `default`. */
struct e2b_name {
    char text[SNAPSHOT_LABEL_MAX_BYTES + 1];
};

int e2b_name_parse(const char *text, const char *field, struct e2b_name *out, struct error *err);

/* By ID, or else the newest with that label; never for `base`. -ENOENT if there is none. */
int e2b_snapshot_find(const struct e2b_request *request, const struct e2b_name *name, Bus__Snapshot **out,
                      struct error *err);
