/* The operator's routes for the hosts of a pool. */
#pragma once

#include "services/api/native/request.h"

int handle_host_list(struct request *request, struct error *err);
int handle_host_get(struct request *request, struct error *err);
int handle_host_cordon(struct request *request, struct error *err);
int handle_host_uncordon(struct request *request, struct error *err);
int handle_host_drain(struct request *request, struct error *err);
int handle_host_forget(struct request *request, struct error *err);
int handle_host_rebuild(struct request *request, struct error *err);
