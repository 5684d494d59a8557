#include "services/api/http/certificate.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/metrics.h"

#include <openssl/err.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

static struct metric expiry = { "berth_api_certificate_expiry_seconds", METRIC_GAUGE, "In Unix time." };

struct stamp {
    struct {
        ino_t inode;
        off_t size;
        struct timespec changed;
    } files[2];
};

struct certificate {
    const char *paths[2];
    pthread_mutex_t lock;
    struct stamp stamp; /* Of the files that were last tried. */
    SSL_CTX *context;
};

static struct stamp stamp_of(const struct certificate *certificate)
{
    struct stamp stamp = { 0 };
    for (size_t i = 0; i < ARRAY_SIZE(stamp.files); i++) {
        struct stat status = { 0 };
        (void)stat(certificate->paths[i], &status);
        stamp.files[i].inode = status.st_ino;
        stamp.files[i].size = status.st_size;
        stamp.files[i].changed = status.st_ctim;
    }
    return stamp;
}

static void context_freep(SSL_CTX **context)
{
    SSL_CTX_free(*context);
}

static int refuse_file(const char *key, const char *path, struct error *err)
{
    unsigned long code = ERR_get_error();
    const char *cause = ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return error_refuse(err, ERROR_INVALID, "api.%s: cannot use %s: %s", key, path, cause ? cause : "it is not PEM");
}

static int load(struct certificate *certificate, struct error *err)
{
    CLEANUP(context_freep) SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context)
        return error_no_memory(err);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_mode(context,
                     SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
    /* Many clients close without a word, and HTTP's own framing shows a cut. */
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    /* A key with a passphrase must fail, not prompt. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    if (!SSL_CTX_use_certificate_chain_file(context, certificate->paths[0]))
        return refuse_file("tls_certificate", certificate->paths[0], err);
    if (!SSL_CTX_use_PrivateKey_file(context, certificate->paths[1], SSL_FILETYPE_PEM) ||
        !SSL_CTX_check_private_key(context))
        return refuse_file("tls_key", certificate->paths[1], err);

    struct tm end;
    if (ASN1_TIME_to_tm(X509_get0_notAfter(SSL_CTX_get0_certificate(context)), &end))
        metric_set(&expiry, NULL, NULL, (double)timegm(&end));
    SSL_CTX_free(certificate->context);
    certificate->context = TAKE(context);
    return 0;
}

int certificate_open(const char *chain_path, const char *key_path, struct certificate **out, struct error *err)
{
    CLEANUP(freep) struct certificate *certificate = malloc(sizeof(*certificate));
    if (!certificate)
        return error_no_memory(err);
    *certificate = (struct certificate){ { chain_path, key_path }, PTHREAD_MUTEX_INITIALIZER };
    certificate->stamp = stamp_of(certificate);
    int r = load(certificate, err);
    if (r == 0)
        *out = TAKE(certificate);
    return r;
}

SSL *certificate_session_new(struct certificate *certificate)
{
    LOCK_SCOPE(&certificate->lock);
    struct stamp stamp = stamp_of(certificate);
    if (memcmp(&stamp, &certificate->stamp, sizeof(stamp)) != 0) {
        struct error err = { 0 };
        certificate->stamp = stamp;
        if (load(certificate, &err) < 0)
            log_warn("%s; keeping the certificate from before", err.message);
        else
            log_info("serving the new certificate in %s", certificate->paths[0]);
    }
    return SSL_new(certificate->context);
}
