#include "cli/pool/roots.h"

#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"
#include "lib/x509.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <openssl/pem.h>

#define ROOT_LIFE_DAYS (20 * 365)
#define SERVER_LIFE_DAYS (10 * 365)
#define TRUSTED "ca.pem"
#define ISSUER "issuer.pem"
#define NEXT_ISSUER "next-issuer.pem"

/* `key` may be NULL. NULL without memory. */
static json_t *pem_of(X509 *certificate, EVP_PKEY *key)
{
    CLEANUP(bio_freep) BIO *text = BIO_new(BIO_s_mem());
    if (!text || !PEM_write_bio_X509(text, certificate) ||
        (key && !PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL)))
        return NULL;
    char *bytes = NULL;
    long size = BIO_get_mem_data(text, &bytes);
    return json_stringn(bytes, (size_t)size);
}

static int issuer_read(const struct authority *pool, X509 **root, EVP_PKEY **key, struct error *err)
{
    struct path path = authority_path(pool, ISSUER);
    CLEANUP(bio_freep) BIO *file = BIO_new_file(path.text, "re");
    if (!file || !(*root = PEM_read_bio_X509(file, NULL, NULL, NULL)) ||
        !(*key = PEM_read_bio_PrivateKey(file, NULL, NULL, "")))
        return error_refuse(err, ERROR_INVALID, "%s must hold a certificate and then its key", path.text);
    return 0;
}

static bool has_next(const struct authority *pool)
{
    return access(authority_path(pool, NEXT_ISSUER).text, F_OK) == 0;
}

int roots_add(const struct authority *pool, struct error *err)
{
    if (has_next(pool))
        return error_refuse(err, ERROR_PRECONDITION, "a new root has been added already: use it next");
    char name[48];
    text_format(name, sizeof name, "Berth bus CA %016" PRIx64, random_u64());
    CLEANUP(x509_freep) X509 *root = NULL;
    CLEANUP(pkey_freep) EVP_PKEY *key = NULL;
    json_auto_t *trusted = NULL;
    int r = certificate_make(&(struct certificate_terms){ name, 1, ROOT_LIFE_DAYS }, &root, &key, err);
    if (r == 0 && (r = authority_read(pool, TRUSTED, &trusted, err)) == -ENOENT)
        r = 0;
    if (r < 0)
        return r;
    json_auto_t *added = pem_of(root, NULL);
    json_t *all =
        added ? json_sprintf("%s%s", trusted ? json_string_value(trusted) : "", json_string_value(added)) : NULL;
    r = authority_write(pool, TRUSTED, all, err);
    return r < 0 ? r : authority_write(pool, NEXT_ISSUER, pem_of(root, key), err);
}

int roots_use(const struct authority *pool, struct error *err)
{
    if (!has_next(pool))
        return error_refuse(err, ERROR_PRECONDITION, "there is no new root: add one first");
    if (rename(authority_path(pool, NEXT_ISSUER).text, authority_path(pool, ISSUER).text) < 0)
        return error_errno(err, -errno, "cannot rename %s", authority_path(pool, NEXT_ISSUER).text);
    return 0;
}

int roots_drop(const struct authority *pool, struct error *err)
{
    if (has_next(pool))
        return error_refuse(err, ERROR_PRECONDITION, "the new root is not in use yet: use it first");
    CLEANUP(x509_freep) X509 *root = NULL;
    CLEANUP(pkey_freep) EVP_PKEY *key = NULL;
    int r = issuer_read(pool, &root, &key, err);
    return r < 0 ? r : authority_write(pool, TRUSTED, pem_of(root, NULL), err);
}

int roots_issue(const struct authority *pool, const char *host, json_t **out, struct error *err)
{
    char name[512];
    text_format(name, sizeof name, "%s:%s", inet_pton(AF_INET, host, &(in_addr_t){ 0 }) == 1 ? "IP" : "DNS", host);
    CLEANUP(x509_freep) X509 *root = NULL;
    CLEANUP(x509_freep) X509 *certificate = NULL;
    CLEANUP(pkey_freep) EVP_PKEY *root_key = NULL;
    CLEANUP(pkey_freep) EVP_PKEY *key = NULL;
    int r = issuer_read(pool, &root, &root_key, err);
    if (r == 0)
        r = certificate_make(&(struct certificate_terms){ "Berth bus", 1, SERVER_LIFE_DAYS, name, root, root_key },
                             &certificate, &key, err);
    return r < 0 || (*out = pem_of(certificate, key)) ? r : error_no_memory(err);
}
