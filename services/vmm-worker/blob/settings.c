#include "lib/cleanup.h"
#include "services/vmm-worker/blob/objects.h"

#include <stddef.h>

#define FIELD(field) offsetof(struct blob_settings, field)

static int url_check(const char *text, struct error *err)
{
    return text[0] == '/' ? 0 : s3_check_url(text, err);
}

static const struct config_key keys[] = {
    { "url", CONFIG_TEXT, FIELD(url), "", .check = url_check },
    { "access_key", CONFIG_TEXT, FIELD(access_key), .fallback = "" },
    { "secret_key", CONFIG_TEXT, FIELD(secret_key), .fallback = "" },
    { "region", CONFIG_TEXT, FIELD(region), .fallback = "us-east-1" },
    { "ca_file", CONFIG_TEXT, FIELD(ca_file), .fallback = "" },
    { "timeout", CONFIG_DURATION, FIELD(timeout_ms), .fallback = "30s" },
    { "collect_interval", CONFIG_DURATION, FIELD(collect_interval_ms), .fallback = "10m" },
    { "collect_grace", CONFIG_DURATION, FIELD(collect_grace_ms), .fallback = "1h" },
};

struct config_section blob_settings_section(struct blob_settings *settings)
{
    return (struct config_section){ "store", keys, ARRAY_SIZE(keys), settings };
}
