/* Foreign addresses are tested here, on the decision alone, so that no packet is ever sent to one. */
#include "lib/cleanup.h"
#include "lib/egress/reach.h"
#include "lib/host_name.h"
#include "tests/unit/unit.h"

#include <arpa/inet.h>

static void only_the_operator_opens_an_inner_address(void **state)
{
    (void)state;
    static const char *const inner[] = {
        "0.0.0.0",         "10.255.255.255",  "100.100.100.200", "127.0.0.53",  "168.63.129.16",
        "169.254.169.254", "172.31.255.255",  "192.0.0.192",     "192.168.0.1", "198.19.0.1",
        "224.0.0.1",       "255.255.255.255", "203.0.113.5",
    };
    static const char *const outer[] = { "11.0.0.0", "100.128.0.0", "172.32.0.0", "198.51.100.7", "203.0.113.6" };
    struct sockaddr_in held = { AF_INET, 0, { inet_addr("203.0.113.5") } };
    struct ifaddrs own = { .ifa_addr = (struct sockaddr *)&held };
    struct ranges none = { 0 };
    struct ranges all;
    struct ranges some;
    struct error err = { 0 };
    assert_int_equal(ranges_parse("0.0.0.0/0", &all, &err), 0);
    assert_int_equal(ranges_parse("2001:db8::/32, 10.1.0.0/16", &some, &err), 0);

    for (size_t i = 0; i < ARRAY_SIZE(inner); i++) {
        assert_non_null(reach_refusal(inet_addr(inner[i]), &(struct reach){ &none, &none, &none, &own }));
        assert_non_null(reach_refusal(inet_addr(inner[i]), &(struct reach){ &some, &some, &none, &own }));
        assert_null(reach_refusal(inet_addr(inner[i]), &(struct reach){ &all, &none, &none, &own }));
    }
    for (size_t i = 0; i < ARRAY_SIZE(outer); i++)
        assert_null(reach_refusal(inet_addr(outer[i]), &(struct reach){ &none, &none, &none, &own }));
    assert_null(reach_refusal(inet_addr("10.1.255.255"), &(struct reach){ &some, &none, &none, &own }));
    assert_null(reach_refusal(inet_addr("10.1.255.255"), &(struct reach){ &none, &some, &none, &own }));

    /* A tenant's range opens only what is private, and nothing opens the pool's addresses. */
    static const char *const never[] = { "127.0.0.1", "169.254.169.254", "100.100.100.200", "168.63.129.16",
                                         "0.0.0.0" };
    for (size_t i = 0; i < ARRAY_SIZE(never); i++)
        assert_non_null(reach_refusal(inet_addr(never[i]), &(struct reach){ &none, &all, &none, &own }));
    in_addr_t hosts = ((const struct sockaddr_in *)own.ifa_addr)->sin_addr.s_addr;
    assert_non_null(reach_refusal(hosts, &(struct reach){ &none, &all, &none, &own }));
    assert_non_null(reach_refusal(inet_addr("10.1.0.1"), &(struct reach){ &all, &all, &some, &own }));
    assert_null(reach_refusal(inet_addr("10.2.0.1"), &(struct reach){ &all, &all, &some, &own }));
}

static void a_name_is_never_an_address(void **state)
{
    (void)state;
    static const char *const bad[] = { "",       ".",          "a..test",  "a.test..", "127.1",
                                       "0x7f.1", "2130706433", "a b.test", "é.test" };
    char name[HOST_NAME_SIZE];
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(host_name_normalize(bad[i], strlen(bad[i]), name), -EINVAL);
    assert_int_equal(host_name_normalize("a.test\0.b.test", 14, name), -EINVAL);
    assert_int_equal(host_name_normalize("1.A.Test.", 9, name), 0);
    assert_string_equal(name, "1.a.test");

    assert_true(host_name_matches("*.a.test", "x.y.a.test"));
    assert_false(host_name_matches("*.a.test", "a.test"));
    assert_false(host_name_matches("*.a.test", "xa.test"));
    assert_false(host_name_matches("", ""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_operator_opens_an_inner_address),
        cmocka_unit_test(a_name_is_never_an_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
