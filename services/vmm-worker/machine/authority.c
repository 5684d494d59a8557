#include "services/vmm-worker/machine/authority.h"

#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"
#include "lib/x509.h"

#include <inttypes.h>
#include <openssl/pem.h>

/* A guest may set its own clock back. */
#define BACKDATE_DAYS 30
#define LIFE_DAYS (20 * 365)

static bool authority_encode(const X509 *root, const EVP_PKEY *key, struct authority *out)
{
    out->certificate_size = (size_t)i2d_X509(root, NULL);
    out->key_size = (size_t)i2d_PrivateKey(key, NULL);
    return out->certificate_size <= sizeof out->certificate && out->key_size <= sizeof out->key &&
           i2d_X509(root, &(uint8_t *){ out->certificate }) > 0 && i2d_PrivateKey(key, &(uint8_t *){ out->key }) > 0;
}

int authority_generate(struct authority *out, struct error *err)
{
    char name[48];
    text_format(name, sizeof name, "Berth sandbox CA %016" PRIx64, random_u64());
    CLEANUP(pkey_freep) EVP_PKEY *key = NULL;
    CLEANUP(x509_freep) X509 *root = NULL;
    int r = certificate_make(&(struct certificate_terms){ name, BACKDATE_DAYS, LIFE_DAYS }, &root, &key, err);
    if (r == 0 && !authority_encode(root, key, out))
        return error_set(err, -EIO, "cannot encode a certificate authority");
    return r;
}

int certificate_to_pem(struct span certificate, char out[AUTHORITY_PEM_SIZE], struct error *err)
{
    CLEANUP(bio_freep) BIO *text = BIO_new(BIO_s_mem());
    if (!text || PEM_write_bio(text, PEM_STRING_X509, "", certificate.data, (long)certificate.size) <= 0 ||
        BIO_pending(text) >= AUTHORITY_PEM_SIZE)
        return error_set(err, -EINVAL, "cannot write a certificate of %zu bytes as PEM", certificate.size);

    int size = BIO_read(text, out, AUTHORITY_PEM_SIZE - 1);
    out[size > 0 ? size : 0] = '\0';
    return 0;
}
