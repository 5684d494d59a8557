/* The depot keeps tenants' templates: their tags, builds and logs, the step cache, and uploaded files. It runs no build
 * and reads no upload. proto/template.proto has its methods. */
#pragma once

#include "services/vmm-worker/worker.h"

int depot_start(const struct worker *worker, struct error *err);

/* Forgets what this host has left of a tenant whose templates have all been deleted, here or elsewhere. */
int depot_erase(const char *tenant, struct error *err);
