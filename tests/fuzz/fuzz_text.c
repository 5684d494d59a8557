/* The small parsers of lib/: numbers, durations, IDs, addresses, UTF-8 and base64. */
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/egress/reach.h"
#include "lib/egress/settings.h"
#include "lib/id.h"
#include "lib/text.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

static void base64_check(const uint8_t *data, size_t size)
{
    CLEANUP(buffer_clear) struct buffer encoded = { 0 };
    CLEANUP(buffer_clear) struct buffer decoded = { 0 };
    assert(base64_encode(data, size, &encoded) == 0);
    assert(base64_decode((char *)encoded.data, encoded.size, &decoded) == 0);
    assert(decoded.size == size && memcmp(decoded.data, data, size) == 0);
    if (base64_decode((const char *)data, size, &decoded) == 0)
        assert(decoded.size <= size + size / 4 * 3);
}

static void addresses_check(const char *text)
{
    struct error err = { 0 };
    struct ranges ranges;
    if (ranges_parse(text, &ranges, &err) == 0) {
        for (size_t i = 0; i < ranges.count; i++) {
            const struct cidr *range = &ranges.ranges[i];
            in_addr_t first;
            memcpy(&first, range->address, sizeof(first));
            assert(range->prefix_length <= 8 * range->size);
            assert(cidr_contains(range, first) == (range->size == sizeof(first)));
        }
    }
    struct upstream_proxy proxy;
    if (upstream_proxy_parse(text, &proxy, &err) == 0 && proxy.host[0])
        assert(proxy.port > 0 && !strpbrk(proxy.host, " \r\n"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    base64_check(data, size);

    char escaped[64];
    char again[sizeof(escaped)];
    text_escape(data, size, escaped, sizeof(escaped));
    assert(!strpbrk(escaped, "\033\r\n"));
    assert(strcmp(text_escape(escaped, strlen(escaped), again, sizeof(again)), escaped) == 0);

    CLEANUP(freep) char *text = strndup((const char *)data, size);
    addresses_check(text);
    uint64_t value;
    struct session_id id;
    if (text_to_u64(text, UINT64_MAX, &value) == 0)
        assert(value == strtoull(text, NULL, 10));
    if (text_to_duration_ms(text, &value) == 0)
        assert(value > 0);
    if (session_id_parse(text, &id) == 0)
        assert(strcasecmp(id.text, text) == 0 && name_is_valid(id.text));
    return 0;
}
