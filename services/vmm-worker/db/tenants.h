/* What the database has of one tenant, across its sandboxes. */
#pragma once

#include "proto/tenant.pb-c.h"
#include "services/vmm-worker/db/db.h"

int db_list_audit_logs(struct db *db, const Bus__TenantRequest *request, Bus__SandboxIds **out, struct error *err);

/* Removes its history and its audit logs, and deletes its snapshots. ERROR_CONFLICT while it has a sandbox. */
int db_erase_tenant(struct db *db, const char *tenant, struct error *err);
