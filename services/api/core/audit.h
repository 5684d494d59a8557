/* Reads a sandbox's audit log, which stays on its host after the sandbox is deleted. */
#pragma once

#include "proto/worker.pb-c.h"
#include "services/api/core/core.h"

/* Fills in the request's tenant and sandbox. A reference with no host yet gets the one that has the log. */
int audit_fetch(struct sandbox_ref *sandbox, const Bus__AuditRequest *request, Bus__AuditPage **out, struct error *err);
