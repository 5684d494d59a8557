#include "services/gateway/settings.h"

#include "lib/cleanup.h"
#include "services/gateway/order.h"

#define FIELD(field) offsetof(struct gateway_settings, field)

static const struct config_key keys[] = {
    EGRESS_CONFIG_KEYS,
    { "uid_base", CONFIG_NUMBER, FIELD(uid_base), "1862270976", .min = 1000, .max = INT32_MAX - SLOTS_MAX },
    { "max_connections", CONFIG_NUMBER, FIELD(max_connections), "512", .min = 1, .max = 2048 },
    { "connection_rate", CONFIG_NUMBER, FIELD(connection_rate), "1000", .min = 1, .max = 1000000 },
    { "packet_rate", CONFIG_NUMBER, FIELD(packet_rate), "1000000", .min = 100, .max = 100000000 },
    { "dns_rate", CONFIG_NUMBER, FIELD(dns_rate), "1000", .min = 1, .max = 1000000 },
    { "audit_rate", CONFIG_NUMBER, FIELD(audit_rate), "500", .min = 1, .max = 1000000 },
};

struct config_section gateway_settings_section(struct gateway_settings *settings)
{
    return (struct config_section){ "gateway", keys, ARRAY_SIZE(keys), settings };
}
