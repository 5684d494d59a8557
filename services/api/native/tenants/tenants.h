/* The routes for tenants, their keys and their usage. */
#pragma once

#include "services/api/native/request.h"

typedef int tenant_handler(struct request *request, struct error *err);

/* tenants.c */
tenant_handler handle_tenant_create, handle_tenant_list, handle_tenant_get, handle_tenant_get_own, handle_tenant_update,
    handle_tenant_suspend, handle_tenant_resume, handle_tenant_erase;

tenant_handler handle_key_create, handle_key_list, handle_key_revoke; /* keys.c */
tenant_handler handle_sign_in_create, handle_sign_in_redeem;          /* sign_ins.c */
tenant_handler handle_usage;                                          /* usage.c */
tenant_handler handle_audit_log_list;                                 /* audit_logs.c */
tenant_handler handle_connection_trace;                               /* connections.c */
