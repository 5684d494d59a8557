#include "services/gateway/settings.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <arpa/inet.h>
#include <string.h>

#define FIELD(field) offsetof(struct gateway_settings, field)

/* How many bits the address has, or 0 if it is none. */
static unsigned address_bits(const char *text)
{
    struct in6_addr address;
    if (inet_pton(AF_INET, text, &address) == 1)
        return 32;
    return inet_pton(AF_INET6, text, &address) == 1 ? 128 : 0;
}

static bool endpoint_is_valid(const char *text)
{
    char address[INET6_ADDRSTRLEN];
    char port[7];
    uint64_t number;
    int end = 0;
    if (address_bits(text) > 0)
        return true;
    bool is_split = sscanf(text, "[%45[^]]]:%6[0-9]%n", address, port, &end) == 2 ||
                    sscanf(text, "%45[^:]:%6[0-9]%n", address, port, &end) == 2;
    return is_split && !text[end] && address_bits(address) > 0 && text_to_u64(port, UINT16_MAX, &number) == 0 &&
           number > 0;
}

static int resolver_check(const char *text, struct error *err)
{
    if (endpoint_is_valid(text))
        return 0;
    return error_refuse(err, ERROR_INVALID, "\"%s\" is not an IP address with an optional port", text);
}

static int file_check(const char *path, struct error *err)
{
    return access(path, R_OK) < 0 ? error_errno(err, -errno, "cannot read %s", path) : 0;
}

static int ranges_check(const char *text, struct error *err)
{
    CLEANUP(freep) char *copy = strdup(text);
    if (!copy)
        return error_no_memory(err);
    char *position = NULL;
    for (char *range = strtok_r(copy, ", \t", &position); range; range = strtok_r(NULL, ", \t", &position)) {
        char *prefix = range;
        unsigned bits = address_bits(strsep(&prefix, "/"));
        uint64_t length;
        if (bits == 0 || (prefix && text_to_u64(prefix, bits, &length) < 0))
            return error_refuse(err, ERROR_INVALID, "\"%s%s%s\" is not a range such as 198.51.100.0/24", range,
                                prefix ? "/" : "", prefix ? prefix : "");
    }
    return 0;
}

static const struct config_key keys[] = {
    { "resolver", CONFIG_TEXT, FIELD(resolver), .check = resolver_check },
    { "upstream_ca", CONFIG_TEXT, FIELD(upstream_ca), .check = file_check },
    { "allow_private", CONFIG_TEXT, FIELD(allow_private), .check = ranges_check },
};

struct config_section gateway_settings_section(struct gateway_settings *settings)
{
    return (struct config_section){ "gateway", keys, ARRAY_SIZE(keys), settings };
}
