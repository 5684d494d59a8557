/* The routes that create, list, revoke and attach to sessions. */
#pragma once

#include "services/api/native/request.h"

int handle_process_session_create(struct request *request, struct error *err);
int handle_terminal_session_create(struct request *request, struct error *err);
int handle_watch_session_create(struct request *request, struct error *err);
int handle_port_session_create(struct request *request, struct error *err);

int handle_session_list(struct request *request, struct error *err);
int handle_session_get(struct request *request, struct error *err);
int handle_session_revoke(struct request *request, struct error *err);

int handle_session_attach(struct request *request, struct error *err);
