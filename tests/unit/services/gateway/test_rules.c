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

/* Sends one SYN, and says whether the connection was made. Loopback delivers within the call. */
static bool connects_from(const char *source)
{
    struct sockaddr_in from = address_of(source, 0);
    struct sockaddr_in to = address_of("127.0.0.1", 80);
    CLEANUP(closep) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval less_than_a_retransmission = { .tv_usec = 200000 };
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &less_than_a_retransmission, sizeof(less_than_a_retransmission));
    assert_int_equal(bind(fd, (struct sockaddr *)&from, sizeof(from)), 0);
    return connect(fd, (struct sockaddr *)&to, sizeof(to)) == 0;
}

static void the_table_closes_counts_and_can_be_replaced(void **state)
{
    (void)state;
    namespace_enter();
    struct sockaddr_in address = address_of("127.0.0.1", 80);
    CLEANUP(closep) int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof(address)), 0);
    assert_int_equal(listen(listener, 8), 0);
    assert_true(connects_from(GUEST_ADDRESS));
    assert_true(connects_from("127.0.0.2"));

    assert_int_equal(rules_install(), 0);
    assert_int_equal(rules_count_denied(), 0);
    assert_false(connects_from("127.0.0.2"));
    assert_int_equal(rules_count_denied(), 0);
    assert_false(connects_from(GUEST_ADDRESS));
    assert_true(rules_count_denied() >= 1);

    assert_int_equal(rules_install(), 0);
    assert_int_equal(rules_count_denied(), 0);
    assert_false(connects_from(GUEST_ADDRESS));
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(the_table_closes_counts_and_can_be_replaced) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
