/* The roots that upstream servers' certificates must lead to: the host's, and those of gateway.upstream_ca. */
#pragma once

#include "lib/error.h"

/* Gives a sealed memory file, in the form of PROXY_FD_ANCHORS, which all proxies share. */
int anchors_pack(const char *extra_path, int *fd, struct error *err);
