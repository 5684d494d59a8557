/* A sandbox's own certificate authority, with which the gateway ends its TLS. The guest gets only the certificate. */
#pragma once

#include "lib/error.h"
#include "lib/reader.h"

#define AUTHORITY_PEM_SIZE 1024

/* Both are DER. */
struct authority {
    uint8_t certificate[640];
    size_t certificate_size;
    uint8_t key[160];
    size_t key_size;
};

int authority_generate(struct authority *out, struct error *err);

int certificate_to_pem(struct span certificate, char out[AUTHORITY_PEM_SIZE], struct error *err);
