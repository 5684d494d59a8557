/* Making certificates, with OpenSSL. Their keys are P-256. */
#pragma once

#include "lib/error.h"

#include <openssl/x509v3.h>

struct certificate_terms {
    const char *common_name;
    int backdate_days, life_days;
    const char *alternative_name; /* "DNS:..." or "IP:...", for a server that is also a client. NULL for a root. */
    X509 *issuer;                 /* NULL for a root. */
    EVP_PKEY *issuer_key;
};

/* Makes a new key too. */
int certificate_make(const struct certificate_terms *terms, X509 **out, EVP_PKEY **key, struct error *err);

static inline void x509_freep(X509 **certificate)
{
    X509_free(*certificate);
}

static inline void pkey_freep(EVP_PKEY **key)
{
    EVP_PKEY_free(*key);
}

static inline void bio_freep(BIO **bio)
{
    BIO_free(*bio);
}
