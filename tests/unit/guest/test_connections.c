#include "guest/system/connections.h"
#include "tests/unit/unit.h"

#include <arpa/inet.h>

#define MAPPED "0000000000000000FFFF0000"

static void only_open_connections_to_the_outside_are_found(void **state)
{
    (void)state;
    struct connection plain, mapped;
    assert_true(connection_parse("   0: 0200FEA9:C350 076433C6:01BB 01 00000000:00000000 00:00000000\n", &plain));
    assert_true(connection_parse("1234: " MAPPED "0200FEA9:C350 " MAPPED "076433C6:01BB 05 0000\n", &mapped));
    assert_memory_equal(&plain, &mapped, sizeof(plain));
    assert_int_equal(plain.remote_address, inet_addr("198.51.100.7"));
    assert_int_equal(ntohs(plain.remote_port), 443);
    assert_int_equal(ntohs(plain.local_port), 50000);

    assert_false(connection_parse("  sl  local_address rem_address   st tx_queue rx_queue\n", &plain));
    assert_false(connection_parse("   0: 0200FEA9:C350 076433C6:01BB 06 0000\n", &plain));
    assert_false(connection_parse("   0: 0200FEA9:0050 00000000:0000 0A 0000\n", &plain));
    assert_false(connection_parse("   0: 0200FEA9:C350 0200FEA9:0050 01 0000\n", &plain));
    assert_false(connection_parse("   0: 0100007F:C350 0100007F:0050 01 0000\n", &plain));
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(only_open_connections_to_the_outside_are_found) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
