/* The operator's key, which all brokers share. */
#pragma once

#include "lib/seal.h"

/* The file holds 64 hex digits. */
int master_key_read(const char *path, struct seal_key *out, struct error *err);

/* Reads master.key in the directory, making it first if it is not there. */
int master_key_ensure(const char *directory, struct seal_key *out, struct error *err);
