#include "services/api/e2b/address.h"

#include "lib/text.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

struct e2b_id e2b_id_of(const char *id)
{
    const char *underscore = strchr(id, '_');
    struct e2b_id out = { 0 };
    size_t count = 0;
    for (const char *next = underscore ? underscore + 1 : id; *next && count < E2B_ID_DIGITS; next++)
        if (*next != '-')
            out.text[count++] = *next;
    return out;
}

int e2b_id_parse(const char *text, const char *prefix, char out[ID_SIZE])
{
    if (strspn(text, "0123456789abcdef") != E2B_ID_DIGITS || text[E2B_ID_DIGITS])
        return -EINVAL;
    (void)text_format(out, ID_SIZE, "%s%.8s-%.4s-%.4s-%.4s-%s", prefix, text, text + 8, text + 12, text + 16,
                      text + 20);
    return 0;
}

int e2b_sandbox_id_parse(const char *text, struct sandbox_id *out)
{
    return e2b_id_parse(text, "sbx_", out->text);
}

int e2b_address_of_headers(const char *id, const char *port, struct e2b_address *out)
{
    uint64_t number = E2B_ENVD_PORT;
    if (port && (text_to_u64(port, UINT16_MAX, &number) < 0 || number == 0))
        return -EINVAL;
    struct e2b_address address = { .port = (uint32_t)number };
    if (e2b_sandbox_id_parse(id, &address.sandbox) < 0)
        return -ENOENT;
    *out = address;
    return 0;
}

int e2b_address_of_host(const char *host, struct e2b_address *out)
{
    char label[NAME_SIZE];
    size_t size = host ? strcspn(host, ".") : 0;
    if (size == 0 || size >= sizeof(label) || !host[size])
        return -EINVAL;
    for (size_t i = 0; i < size; i++)
        label[i] = (char)tolower((unsigned char)host[i]);
    label[size] = '\0';

    char *id = label;
    const char *port = strsep(&id, "-");
    if (!id || e2b_address_of_headers(id, port, out) < 0)
        return -EINVAL;
    out->is_host_name = true;
    return 0;
}
