/* Which host a new sandbox should go to, by what the workers have reported. */
#pragma once

#include "lib/error.h"
#include "lib/id.h"
#include "proto/worker.pb-c.h"

#define PLACEMENT_CHOICES_MAX 4

/* The best first. A report may be out of date and the worker has the last word, hence more than one. */
struct placement {
    size_t count;
    char hosts[PLACEMENT_CHOICES_MAX][NAME_SIZE];
};

/* Refuses with ERROR_UNAVAILABLE if no host is accepting, ERROR_INVALID if none allows that size, and otherwise
 * ERROR_CAPACITY. */
int placement_choose(Bus__Host *const *hosts, size_t host_count, const Bus__CreateRequest *request,
                     struct placement *out, struct error *err);
