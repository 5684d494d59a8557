/* A server in the guest, reached by its host name or by E2B's headers. */
#pragma once

#include "services/api/e2b/request.h"

int e2b_port_serve(struct e2b_request *request, struct error *err);
