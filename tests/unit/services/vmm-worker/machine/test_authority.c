#include "services/vmm-worker/machine/authority.h"
#include "tests/unit/unit.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define YEAR_SECONDS (365L * 24 * 3600)

static struct authority generate(void)
{
    struct authority authority;
    struct error err = { 0 };
    assert_int_equal(authority_generate(&authority, &err), 0);
    return authority;
}

/* By way of the PEM that a guest gets. */
static X509 *root_of(const struct authority *authority)
{
    char pem[AUTHORITY_PEM_SIZE];
    struct error err = { 0 };
    assert_int_equal(
        certificate_to_pem((struct span){ authority->certificate, authority->certificate_size }, pem, &err), 0);
    BIO *text = BIO_new_mem_buf(pem, -1);
    X509 *root = PEM_read_bio_X509(text, NULL, NULL, NULL);
    BIO_free(text);
    assert_non_null(root);
    return root;
}

static void it_is_a_strict_root_for_long_and_has_its_key(void **state)
{
    (void)state;
    struct authority authority = generate();
    X509 *root = root_of(&authority);
    EVP_PKEY *key = d2i_AutoPrivateKey(NULL, &(const uint8_t *){ authority.key }, (long)authority.key_size);
    assert_int_equal(X509_check_private_key(root, key), 1);
    assert_int_equal(X509_self_signed(root, 1), 1);
    assert_int_equal(X509_check_ca(root), 1);
    assert_non_null(X509_get0_subject_key_id(root));

    assert_true(X509_EXTENSION_get_critical(X509_get_ext(root, X509_get_ext_by_NID(root, NID_basic_constraints, -1))));
    assert_true(X509_EXTENSION_get_critical(X509_get_ext(root, X509_get_ext_by_NID(root, NID_key_usage, -1))));
    assert_int_equal(X509_cmp_time(X509_get0_notBefore(root), &(time_t){ time(NULL) - YEAR_SECONDS / 52 }), -1);
    assert_int_equal(X509_cmp_time(X509_get0_notAfter(root), &(time_t){ time(NULL) + 19 * YEAR_SECONDS }), 1);
    EVP_PKEY_free(key);
    X509_free(root);
}

static void no_two_share_a_key_or_a_name(void **state)
{
    (void)state;
    struct authority authorities[] = { generate(), generate() };
    X509 *first = root_of(&authorities[0]);
    X509 *second = root_of(&authorities[1]);
    assert_int_equal(EVP_PKEY_eq(X509_get0_pubkey(first), X509_get0_pubkey(second)), 0);
    assert_int_not_equal(X509_subject_name_cmp(first, second), 0);
    X509_free(first);
    X509_free(second);
}

static void an_oversize_certificate_is_refused(void **state)
{
    (void)state;
    static const uint8_t large[AUTHORITY_PEM_SIZE];
    char pem[AUTHORITY_PEM_SIZE];
    struct error err = { 0 };
    assert_int_equal(certificate_to_pem((struct span){ large, sizeof large }, pem, &err), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_a_strict_root_for_long_and_has_its_key),
        cmocka_unit_test(no_two_share_a_key_or_a_name),
        cmocka_unit_test(an_oversize_certificate_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
