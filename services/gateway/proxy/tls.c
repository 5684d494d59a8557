#include "services/gateway/proxy/tls.h"

#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"

#include <openssl/x509v3.h>

#define DAY_SECONDS (24L * 3600)
#define LEAF_LIFE_DAYS 30
#define COMMON_NAME_MAX 64

static const unsigned char http1[] = "\x08http/1.1";

int tls_prepare(void)
{
    return OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL) ? 0 : -ENOMEM;
}

static void certificate_freep(X509 **certificate)
{
    X509_free(*certificate);
}

static void session_freep(SSL **session)
{
    SSL_free(*session);
}

static SSL_CTX *context_new(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_mode(context,
                     SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
    /* Many peers close without a word, and HTTP's own framing shows a cut. */
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

static int protocol_select(SSL *session, const unsigned char **out, unsigned char *out_size,
                           const unsigned char *offered, unsigned offered_size, void *argument)
{
    (void)session, (void)argument;
    int found = SSL_select_next_proto((unsigned char **)out, out_size, http1, sizeof(http1) - 1, offered, offered_size);
    return found == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

static bool server_prepare(struct tls *tls, const Bus__Binding *binding)
{
    const unsigned char *certificate = binding->ca_certificate.data;
    const unsigned char *key = binding->ca_key.data;
    if (!tls->ca)
        tls->ca = d2i_X509(NULL, &certificate, (long)binding->ca_certificate.len);
    if (!tls->ca_key)
        tls->ca_key = d2i_AutoPrivateKey(NULL, &key, (long)binding->ca_key.len);
    if (!tls->leaf_key)
        tls->leaf_key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    if (!tls->toward_guest && (tls->toward_guest = context_new(TLS_server_method())))
        SSL_CTX_set_alpn_select_cb(tls->toward_guest, protocol_select, NULL);
    return tls->ca && tls->ca_key && tls->leaf_key && tls->toward_guest;
}

static bool extensions_add(X509 *leaf, X509 *ca, const char *name)
{
    char alternative[HOST_NAME_SIZE + sizeof("DNS:")];
    text_format(alternative, sizeof(alternative), "DNS:%s", name);
    const struct {
        int id;
        const char *value;
    } extensions[] = {
        { NID_basic_constraints, "critical,CA:FALSE" },
        { NID_key_usage, "critical,digitalSignature" },
        { NID_ext_key_usage, "serverAuth" },
        { NID_subject_key_identifier, "hash" },
        { NID_authority_key_identifier, "keyid" },
        { NID_subject_alt_name, alternative },
    };
    X509V3_CTX context;
    X509V3_set_ctx(&context, ca, leaf, NULL, NULL, 0);
    for (size_t i = 0; i < ARRAY_SIZE(extensions); i++) {
        X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, extensions[i].id, extensions[i].value);
        bool is_added = extension && X509_add_ext(leaf, extension, -1);
        X509_EXTENSION_free(extension);
        if (!is_added)
            return false;
    }
    return true;
}

static X509 *leaf_mint(const struct tls *tls, const char *name)
{
    CLEANUP(certificate_freep) X509 *leaf = X509_new();
    const char *common_name = strlen(name) <= COMMON_NAME_MAX ? name : "a host with a long name";
    bool is_made = leaf && X509_set_version(leaf, X509_VERSION_3) &&
                   ASN1_INTEGER_set_uint64(X509_get_serialNumber(leaf), random_u64()) &&
                   X509_gmtime_adj(X509_getm_notBefore(leaf), -2 * DAY_SECONDS) &&
                   X509_gmtime_adj(X509_getm_notAfter(leaf), LEAF_LIFE_DAYS * DAY_SECONDS) &&
                   X509_NAME_add_entry_by_NID(X509_get_subject_name(leaf), NID_commonName, MBSTRING_ASC,
                                              (const unsigned char *)common_name, -1, -1, 0) &&
                   X509_set_issuer_name(leaf, X509_get_subject_name(tls->ca)) && X509_set_pubkey(leaf, tls->leaf_key) &&
                   extensions_add(leaf, tls->ca, name) && X509_sign(leaf, tls->ca_key, EVP_sha256());
    return is_made ? TAKE(leaf) : NULL;
}

static X509 *leaf_find(struct tls *tls, const char *name)
{
    for (const struct leaf *leaf = tls->leaves; leaf < tls->leaves + TLS_LEAVES_MAX; leaf++)
        if (leaf->certificate && strcmp(leaf->name, name) == 0 && !deadline_passed(leaf->renew_at))
            return leaf->certificate;

    struct leaf *leaf = &tls->leaves[tls->next_leaf++ % TLS_LEAVES_MAX];
    X509_free(leaf->certificate);
    leaf->certificate = leaf_mint(tls, name);
    leaf->renew_at = deadline_in(DAY_SECONDS * 1000);
    text_copy(leaf->name, sizeof(leaf->name), name);
    return leaf->certificate;
}

SSL *tls_new_server(struct tls *tls, const Bus__Binding *binding, const char *name)
{
    X509 *leaf = server_prepare(tls, binding) ? leaf_find(tls, name) : NULL;
    CLEANUP(session_freep) SSL *session = leaf ? SSL_new(tls->toward_guest) : NULL;
    if (!session || !SSL_use_cert_and_key(session, leaf, tls->leaf_key, NULL, 1))
        return NULL;
    SSL_set_accept_state(session);
    return TAKE(session);
}

static void anchors_load(struct span anchors, unsigned long subject_hash, X509_STORE *store)
{
    struct reader in = reader_of(anchors.data, anchors.size);
    uint32_t hash, size;
    for (struct span der; reader_u32(&in, &hash) && reader_u32(&in, &size) && reader_span(&in, size, &der);) {
        CLEANUP(certificate_freep) X509 *anchor = hash == subject_hash ? d2i_X509(NULL, &der.data, size) : NULL;
        if (anchor)
            X509_STORE_add_cert(store, anchor);
    }
}

/* Parsing every trusted root would take a megabyte and a tenth of a second, so only the chain's issuers are. */
static int chain_verify(X509_STORE_CTX *verification, void *argument)
{
    const struct tls *tls = argument;
    STACK_OF(X509) *chain = X509_STORE_CTX_get0_untrusted(verification);
    for (int i = 0; i < sk_X509_num(chain); i++)
        anchors_load(tls->anchors, X509_issuer_name_hash(sk_X509_value(chain, i)),
                     X509_STORE_CTX_get0_store(verification));
    return X509_verify_cert(verification) > 0;
}

SSL *tls_new_client(struct tls *tls, const char *name)
{
    if (!tls->toward_upstream && (tls->toward_upstream = context_new(TLS_client_method()))) {
        SSL_CTX_set_verify(tls->toward_upstream, SSL_VERIFY_PEER, NULL);
        SSL_CTX_set_cert_verify_callback(tls->toward_upstream, chain_verify, tls);
    }
    CLEANUP(session_freep) SSL *session = tls->toward_upstream ? SSL_new(tls->toward_upstream) : NULL;
    if (!session || !SSL_set_tlsext_host_name(session, name) || !SSL_set1_host(session, name) ||
        SSL_set_alpn_protos(session, http1, sizeof(http1) - 1) != 0)
        return NULL;
    SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    SSL_set_connect_state(session);
    return TAKE(session);
}
