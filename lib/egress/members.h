/* The addresses of a pool's hosts, schedulers and bus, kept current for the whole process. */
#pragma once

#include "lib/service.h"

#include <netinet/in.h>

/* It does nothing on a single host with an open bus, where the operator may mean to open its own addresses. */
int members_follow(const struct service *service, struct error *err);

/* As reach_refusal(). Until a scheduler has first answered, it refuses every address. */
const char *members_refusal(in_addr_t address);
