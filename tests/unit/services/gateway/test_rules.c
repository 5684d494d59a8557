/* Real nftables, in a network namespace of the test's own whose loopback has the guest's address. */
#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "services/gateway/root/rules.h"
#include "tests/unit/unit.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

static struct sockaddr_in address_of(const char *text, uint16_t port)
{
    return (struct sockaddr_in){ AF_INET, htons(port), { inet_addr(text) } };
}

static void namespace_enter(void)
{
    assert_int_equal(unshare(CLONE_NEWNET), 0);
    CLEANUP(closep) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    assert_int_equal(ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){ .ifr_name = "lo", .ifr_flags = IFF_UP }), 0);
    struct ifreq alias = { .ifr_name = "lo:guest" };
    struct sockaddr_in guest = address_of(GUEST_ADDRESS, 0);
    memcpy(&alias.ifr_addr, &guest, sizeof(guest));
    assert_int_equal(ioctl(fd, SIOCSIFADDR, &alias), 0);
}

/* Says whether a query from that address reaches the server. Loopback delivers within the call. */
static bool query_arrives(const char *source, int server)
{
    struct sockaddr_in from = address_of(source, 0);
    struct sockaddr_in to = address_of("127.0.0.1", 53);
    CLEANUP(closep) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&from, sizeof(from)), 0);
    assert_int_equal(sendto(fd, "?", 1, 0, (struct sockaddr *)&to, sizeof(to)), 1);
    return recv(server, &(char){ 0 }, 1, MSG_DONTWAIT) == 1;
}

static void the_table_checks_sources_limits_and_counts(void **state)
{
    (void)state;
    static const struct gateway_settings limits = { .connection_rate = 1, .packet_rate = 1000, .dns_rate = 1 };
    namespace_enter();
    struct sockaddr_in address = address_of("127.0.0.1", 53);
    CLEANUP(closep) int server = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(server, (struct sockaddr *)&address, sizeof(address)), 0);
    assert_true(query_arrives("127.0.0.2", server));

    /* The second round replaces the table. */
    for (int round = 0; round < 2; round++) {
        assert_int_equal(rules_install(&limits), 0);
        assert_false(query_arrives("127.0.0.2", server));
        assert_int_equal(rules_count_refused(), 1);

        int arrived = 0;
        for (int i = 0; i < 100; i++)
            arrived += query_arrives(GUEST_ADDRESS, server);
        assert_in_range(arrived, 1, 99);
        assert_int_equal(rules_count_refused(), 1 + 100 - arrived);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(the_table_checks_sources_limits_and_counts) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
