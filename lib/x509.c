#include "lib/x509.h"

#include "lib/cleanup.h"
#include "lib/random.h"

#include <openssl/err.h>
#include <stdbool.h>

static bool describe(X509 *made, const struct certificate_terms *terms)
{
    return X509_set_version(made, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), random_u64()) &&
           X509_time_adj_ex(X509_getm_notBefore(made), -terms->backdate_days, 0, NULL) &&
           X509_time_adj_ex(X509_getm_notAfter(made), terms->life_days, 0, NULL) &&
           X509_NAME_add_entry_by_NID(X509_get_subject_name(made), NID_commonName, MBSTRING_ASC,
                                      (const unsigned char *)terms->common_name, -1, -1, 0) &&
           X509_set_issuer_name(made, X509_get_subject_name(terms->issuer ? terms->issuer : made));
}

/* What strict verifiers, such as Python's from 3.13, want. */
static bool extend(X509 *made, const struct certificate_terms *terms)
{
    bool is_root = !terms->issuer;
    const struct {
        int id;
        const char *value;
    } extensions[] = {
        { NID_basic_constraints, is_root ? "critical,CA:TRUE,pathlen:0" : "critical,CA:FALSE" },
        { NID_key_usage, is_root ? "critical,keyCertSign,cRLSign" : "critical,digitalSignature" },
        { NID_subject_key_identifier, "hash" },
        { NID_authority_key_identifier, is_root ? NULL : "keyid" },
        { NID_ext_key_usage, is_root ? NULL : "serverAuth,clientAuth" },
        { NID_subject_alt_name, terms->alternative_name },
    };
    X509V3_CTX context;
    X509V3_set_ctx(&context, is_root ? made : terms->issuer, made, NULL, NULL, 0);
    bool is_added = true;
    for (size_t i = 0; is_added && i < ARRAY_SIZE(extensions); i++) {
        if (!extensions[i].value)
            continue;
        X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, extensions[i].id, extensions[i].value);
        is_added = extension && X509_add_ext(made, extension, -1);
        X509_EXTENSION_free(extension);
    }
    return is_added;
}

int certificate_make(const struct certificate_terms *terms, X509 **out, EVP_PKEY **key, struct error *err)
{
    CLEANUP(pkey_freep) EVP_PKEY *own_key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    CLEANUP(x509_freep) X509 *made = X509_new();
    if (own_key && made && describe(made, terms) && X509_set_pubkey(made, own_key) && extend(made, terms) &&
        X509_sign(made, terms->issuer ? terms->issuer_key : own_key, EVP_sha256())) {
        *out = TAKE(made);
        *key = TAKE(own_key);
        return 0;
    }
    char cause[256];
    ERR_error_string_n(ERR_get_error(), cause, sizeof cause);
    return error_set(err, -EIO, "cannot make a certificate: %s", cause);
}
