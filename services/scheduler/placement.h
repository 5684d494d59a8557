/* Which host a sandbox should go to, by what the workers have reported. */
#pragma once

#include "lib/error.h"
#include "lib/id.h"
#include "proto/worker.pb-c.h"

#define PLACEMENT_CHOICES_MAX 4

/* What a sandbox needs of a host. Any text may be NULL or empty, and then asks for nothing. */
struct demand {
    const Bus__Resources *resources; /* The host's defaults fill in what it leaves out. */
    bool is_asleep;                  /* It takes no room. */
    const char *template_name;
    size_t label_count;
    const char *const *labels;
    const char *compatibility;
    const char *preferred_host, *excluded_host, *only_host;
};

/* Both point into their argument. The second is for a move: any host but the one that it is on. */
struct demand demand_of_create(const Bus__CreateRequest *request);
struct demand demand_of_sandbox(const Bus__Sandbox *sandbox);

/* `size` is filled in for the demand to point to. */
struct demand demand_of_snapshot(const Bus__CreateRequest *request, const Bus__Snapshot *snapshot,
                                 Bus__Resources *size);

/* The best first. A report may be out of date and the worker has the last word, hence more than one. */
struct placement {
    size_t count;
    char hosts[PLACEMENT_CHOICES_MAX][NAME_SIZE];
    bool lacks_template; /* They are chosen only so that the create fails as an operation, which a worker records. */
};

/* Whether it can load memory that was saved with that compatibility. */
bool host_can_load(const Bus__Host *host, const char *compatibility);

/* Refuses with ERROR_UNAVAILABLE if no host is accepting, ERROR_PRECONDITION if none has the labels or is compatible,
 * ERROR_INVALID if none allows that size, and otherwise ERROR_CAPACITY. */
int placement_choose(Bus__Host *const *hosts, size_t host_count, const struct demand *demand, struct placement *out,
                     struct error *err);

/* Changes the counts of the report as if the host had taken the sandbox. */
void placement_debit(Bus__Host *host, const struct demand *demand);
