/* Reads what an operation was asked, and so decides which row of the table is its own. */
#pragma once

#include "services/vmm-worker/lifecycle/table.h"

/* Fills in the job's request, source and order. */
int plan_job(struct job *job, Bus__Operation__Action action, enum variant *out, struct error *err);
