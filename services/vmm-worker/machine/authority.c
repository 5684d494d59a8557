#include "services/vmm-worker/machine/authority.h"

#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"

#include <inttypes.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

/* A guest may set its own clock back. */
#define BACKDATE_DAYS 30
#define LIFE_DAYS (20 * 365)

/* What strict verifiers, such as Python's from 3.13, want of a root. */
static const struct {
    int id;
    const char *value;
} extensions[] = {
    { NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
    { NID_key_usage, "critical,keyCertSign,cRLSign" },
    { NID_subject_key_identifier, "hash" },
};

static void key_freep(EVP_PKEY **key)
{
    EVP_PKEY_free(*key);
}

static void root_freep(X509 **root)
{
    X509_free(*root);
}

static void bio_freep(BIO **bio)
{
    BIO_free(*bio);
}

static bool root_describe(X509 *root)
{
    uint64_t serial = random_u64();
    char name[48];
    text_format(name, sizeof name, "Berth sandbox CA %016" PRIx64, serial);

    return X509_set_version(root, X509_VERSION_3) && ASN1_INTEGER_set_uint64(X509_get_serialNumber(root), serial) &&
           X509_time_adj_ex(X509_getm_notBefore(root), -BACKDATE_DAYS, 0, NULL) &&
           X509_time_adj_ex(X509_getm_notAfter(root), LIFE_DAYS, 0, NULL) &&
           X509_NAME_add_entry_by_NID(X509_get_subject_name(root), NID_commonName, MBSTRING_ASC,
                                      (const unsigned char *)name, -1, -1, 0) &&
           X509_set_issuer_name(root, X509_get_subject_name(root));
}

static bool root_extend(X509 *root)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, root, root, NULL, NULL, 0);
    bool is_added = true;
    for (size_t i = 0; is_added && i < ARRAY_SIZE(extensions); i++) {
        X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, extensions[i].id, extensions[i].value);
        is_added = extension && X509_add_ext(root, extension, -1);
        X509_EXTENSION_free(extension);
    }
    return is_added;
}

static bool authority_encode(const X509 *root, const EVP_PKEY *key, struct authority *out)
{
    out->certificate_size = (size_t)i2d_X509(root, NULL);
    out->key_size = (size_t)i2d_PrivateKey(key, NULL);
    return out->certificate_size <= sizeof out->certificate && out->key_size <= sizeof out->key &&
           i2d_X509(root, &(uint8_t *){ out->certificate }) > 0 && i2d_PrivateKey(key, &(uint8_t *){ out->key }) > 0;
}

int authority_generate(struct authority *out, struct error *err)
{
    CLEANUP(key_freep) EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    CLEANUP(root_freep) X509 *root = X509_new();
    if (key && root && root_describe(root) && X509_set_pubkey(root, key) && root_extend(root) &&
        X509_sign(root, key, EVP_sha256()) && authority_encode(root, key, out))
        return 0;

    char cause[256];
    ERR_error_string_n(ERR_get_error(), cause, sizeof cause);
    return error_set(err, -EIO, "cannot make a certificate authority: %s", cause);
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
