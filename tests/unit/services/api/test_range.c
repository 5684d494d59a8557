#include "lib/cleanup.h"
#include "services/api/http/range.h"
#include "tests/unit/unit.h"

static void ranges_of_a_file_of_100_bytes(void **state)
{
    (void)state;
    static const struct {
        const char *header;
        int result;
        uint64_t offset, size_bytes;
    } cases[] = {
        { "bytes=0-0", 0, 0, 1 },     { "BYTES=10-19", 0, 10, 10 },
        { "bytes=90-", 0, 90, 10 },   { "bytes=90-99999999999999999999999", 0, 90, 10 },
        { "bytes=-7", 0, 93, 7 },     { "bytes=-700", 0, 0, 100 },
        { "bytes=100-", -ERANGE },    { "bytes=99999999999999999999999-", -ERANGE },
        { "bytes=-0", -ERANGE },      { "bytes=5-4", -EINVAL },
        { "bytes=0-1,5-6", -EINVAL }, { "bytes=-", -EINVAL },
        { "bytes=--1", -EINVAL },     { "bytes=1", -EINVAL },
        { "lines=0-1", -EINVAL },     { "", -EINVAL },
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct byte_range range = { 0 };
        assert_int_equal(byte_range_parse(cases[i].header, 100, &range), cases[i].result);
        assert_int_equal(range.offset, cases[i].offset);
        assert_int_equal(range.size_bytes, cases[i].size_bytes);
    }
}

static void an_empty_file_has_no_range(void **state)
{
    (void)state;
    struct byte_range range;
    assert_int_equal(byte_range_parse("bytes=0-", 0, &range), -ERANGE);
    assert_int_equal(byte_range_parse("bytes=-1", 0, &range), -ERANGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_of_a_file_of_100_bytes),
        cmocka_unit_test(an_empty_file_has_no_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
