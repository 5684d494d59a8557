/* The host's Ed25519 key, which signs the seals of its audit logs. */
#pragma once

#include "lib/audit_chain.h"

/* Loads it from the directory, or makes it there. It also writes AUDIT_PUBLIC_KEY_FILE. */
int audit_key_open(const char *directory, EVP_PKEY **out, struct error *err);
void audit_key_freep(EVP_PKEY **key);
