/* The API's certificate and key. They are read again whenever either file has changed. */
#pragma once

#include "lib/error.h"

#include <openssl/ssl.h>

struct certificate;

/* Both are PEM. The first holds the whole chain. */
int certificate_open(const char *chain_path, const char *key_path, struct certificate **out, struct error *err);

/* A server's session with the newest pair that was sound, or NULL without memory. */
SSL *certificate_session_new(struct certificate *certificate);
