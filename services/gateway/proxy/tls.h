/* The two sides of an intercepted connection. OpenSSL's contexts are made when first needed, so that a proxy that
 * intercepts nothing stays small. */
#pragma once

#include "lib/deadline.h"
#include "lib/host_name.h"
#include "lib/reader.h"
#include "proto/gateway.pb-c.h"

#include <openssl/ssl.h>

#define TLS_LEAVES_MAX 16

struct tls {
    struct span anchors; /* See PROXY_FD_ANCHORS. */
    SSL_CTX *toward_guest;
    SSL_CTX *toward_upstream;
    X509 *ca;
    EVP_PKEY *ca_key;
    EVP_PKEY *leaf_key;
    size_t next_leaf;
    struct leaf {
        char name[HOST_NAME_SIZE];
        X509 *certificate;
        struct deadline renew_at;
    } leaves[TLS_LEAVES_MAX];
};

/* Call while files can still be opened. */
int tls_prepare(void);

/* A server for the name, certified by the sandbox's CA. NULL on failure. */
SSL *tls_new_server(struct tls *tls, const Bus__Binding *binding, const char *name);

/* A client that accepts only a trusted certificate for the name. NULL on failure. */
SSL *tls_new_client(struct tls *tls, const char *name);
