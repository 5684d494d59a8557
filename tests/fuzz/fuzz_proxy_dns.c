/* A guest's DNS query, and the reply that is built from it. */
#include "lib/cleanup.h"
#include "services/gateway/proxy/question.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const in_addr_t addresses[16];
    CLEANUP(question_clear) struct question question = { 0 };
    CLEANUP(buffer_clear) struct buffer reply = { 0 };
    if (question_read((struct span){ data, size }, &question) < 0)
        return 0;
    assert(!question.is_host_name || !strpbrk(question.name, "\\ *"));
    size_t count = question.wants_address && question.is_host_name ? ARRAY_SIZE(addresses) : 0;
    if (question_answer(&question, LDNS_RCODE_NOERROR, addresses, count, &reply) == 0)
        assert(reply.size <= 512 && memcmp(reply.data, data, 2) == 0);
    return 0;
}
