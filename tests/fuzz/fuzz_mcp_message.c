/* Any line is a message or gets a refusal, any arguments are taken or named, and any bytes show as text that fits. */
#include "cli/mcp/excerpt.h"
#include "cli/mcp/protocol.h"
#include "lib/cleanup.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>

static void line_check(struct span line)
{
    CLEANUP(message_clear) struct message message = { 0 };
    json_auto_t *reply = NULL;
    if (!message_parse(line, &message, &reply)) {
        assert(json_object_get(reply, "error"));
        return;
    }
    if (!message.id || !message.method)
        return;
    const struct tool *tool = NULL;
    reply = protocol_answer(&(struct estate){ 0 }, &message, &tool);
    assert(tool ? !reply : json_equal(json_object_get(reply, "id"), message.id));

    json_auto_t *arguments = NULL;
    if (tool && tool_check(tool, json_object_get(message.params, "arguments"), &arguments, &(struct error){ 0 }) == 0)
        for (const struct parameter *const *each = tool->parameters; *each; each++)
            assert(!(*each)->is_required || json_object_get(arguments, (*each)->name));
}

static void excerpt_check(struct span bytes, size_t max_bytes)
{
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    if (excerpt_write(bytes, &text) < 0)
        abort();
    json_auto_t *valid = json_stringn(text.size ? (const char *)text.data : "", text.size);
    assert(valid && message_text(valid) && text.size == excerpt_size(bytes) && text.size <= max_bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct span bytes = { data, size };
    line_check(bytes);
    excerpt_check(excerpt_head(bytes, size / 2), size / 2);
    excerpt_check(excerpt_tail(bytes, size / 2), size / 2);
    return 0;
}
