/* The routes that open a guest's ports, and those that lead to them. */
#pragma once

#include "services/api/native/request.h"

int handle_port_list(struct request *request, struct error *err);
int handle_port_open(struct request *request, struct error *err);
int handle_port_close(struct request *request, struct error *err);

/* These check the credential themselves. */
int handle_port_proxy(struct request *request, struct error *err);
int handle_session_proxy(struct request *request, struct error *err);
