/* The routes for the key that a tenant brings. Keys and tokens only go in: no reply, error or log line has one. */
#pragma once

#include "services/api/native/request.h"

int handle_encryption_key_get(struct request *request, struct error *err);
int handle_encryption_key_set(struct request *request, struct error *err);
int handle_encryption_key_rotate(struct request *request, struct error *err);
int handle_encryption_key_withdraw(struct request *request, struct error *err);
int handle_encryption_key_restore(struct request *request, struct error *err);
