#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/gateway/settings.h"
#include "tests/unit/unit.h"

static void addresses_and_ranges_are_checked(void **state)
{
    (void)state;
    static const struct {
        const char *line;
        bool is_valid;
    } cases[] = {
        { "resolver = 198.51.100.1", true },
        { "resolver = 198.51.100.1:5353", true },
        { "resolver = 2001:db8::1", true },
        { "resolver = [2001:db8::1]:53", true },
        { "resolver = dns.test", false },
        { "resolver = 198.51.100.1:0", false },
        { "resolver = 198.51.100.1:53x", false },
        { "allow_private = 198.51.100.0/24, 2001:db8::/32,203.0.113.7", true },
        { "allow_private = 198.51.100.0/33", false },
        { "allow_private = 198.51.100/24", false },
        { "upstream_proxy = HTTP://me:p%40ss@proxy.test:3128/", true },
        { "upstream_proxy = proxy.test:3128", false },
        { "upstream_ca = /no/such/file.pem", false },
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct gateway_settings settings;
        struct config_section section = gateway_settings_section(&settings);
        CLEANUP(config_freep) struct config *config = NULL;
        struct error err = { 0 };
        char text[128];
        text_format(text, sizeof(text), "[gateway]\n%s", cases[i].line);
        if ((config_parse("f.ini", text, strlen(text), &section, 1, &config, &err) == 0) != cases[i].is_valid)
            fail_msg("%s: %s", cases[i].line, cases[i].is_valid ? err.message : "accepted");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(addresses_and_ranges_are_checked) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
