/* The name of an image in a registry, as Docker writes it: [HOST[:PORT]/]PATH[:TAG][@sha256:HEX]. With "http://" in
 * front, the registry is asked without TLS. */
#pragma once

#include "lib/error.h"
#include "lib/host_name.h"

#include <stdint.h>

#define IMAGE_NAME_MAX_BYTES 1024

struct image_name {
    bool is_plain_http;
    char host[HOST_NAME_SIZE];
    bool host_is_address;
    uint16_t port;
    char repository[256];
    char reference[129]; /* The digest if there is one, and otherwise the tag. */
};

int image_name_parse(const char *text, struct image_name *out, struct error *err);

/* Whether the text is sha256: and 64 digits in lower case. */
bool image_digest_is_valid(const char *text);
