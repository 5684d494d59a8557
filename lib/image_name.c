#include "lib/image_name.h"

#include "lib/text.h"

#include <arpa/inet.h>
#include <string.h>

#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789"
#define TAG_CHARACTERS LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ_.-"
#define HUB_HOST "registry-1.docker.io"

bool image_digest_is_valid(const char *text)
{
    const char *digits = text_after(text, "sha256:");
    return digits && strlen(digits) == 64 && strspn(digits, "0123456789abcdef") == 64;
}

/* Ends the text at `mark`, which is in it or NULL, and returns what followed. */
static char *cut_at(char *mark)
{
    if (mark)
        *mark++ = '\0';
    return mark;
}

static bool read_registry(char *text, struct image_name *name)
{
    const char *port = cut_at(strchr(text, ':'));
    uint64_t number = name->port;
    if (port && (text_to_u64(port, UINT16_MAX, &number) < 0 || number == 0))
        return false;
    name->port = (uint16_t)number;
    name->host_is_address = inet_pton(AF_INET, text, &(in_addr_t){ 0 }) == 1;
    if (strcmp(text, "docker.io") == 0 || strcmp(text, "index.docker.io") == 0)
        return true;
    return (name->host_is_address ? text_copy(name->host, sizeof(name->host), text)
                                  : host_name_normalize(text, strlen(text), name->host)) == 0;
}

static bool is_repository(const char *path)
{
    for (;;) {
        size_t size = strspn(path, LOWER "._-");
        if (size == 0 || !strchr(LOWER, path[0]) || !strchr(LOWER, path[size - 1]))
            return false;
        if (path[size] != '/')
            return !path[size];
        path += size + 1;
    }
}

static const char *find_fault(char *text, struct image_name *name)
{
    const char *digest = cut_at(strchr(text, '@'));
    char *path = text;
    size_t first = strcspn(text, "/");
    if (text[first] && (strcspn(text, ".:") < first || text_after(text, "localhost/") || name->is_plain_http)) {
        path = cut_at(text + first);
        if (!read_registry(text, name))
            return "its registry must be a host's name or an IPv4 address, with an optional port";
    }

    const char *tag = cut_at(strchr(path, ':'));
    bool is_official = strcmp(name->host, HUB_HOST) == 0 && !strchr(path, '/');
    if (!is_repository(path) ||
        text_format(name->repository, sizeof(name->repository), "%s%s", is_official ? "library/" : "", path) < 0)
        return "its path must be up to 255 lower-case letters, digits and ._-/";
    if (tag && (!*tag || strchr(".-", *tag) || tag[strspn(tag, TAG_CHARACTERS)] ||
                text_copy(name->reference, sizeof(name->reference), tag) < 0))
        return "its tag must be up to 128 letters, digits and ._-";
    if (digest && !image_digest_is_valid(digest))
        return "its digest must be sha256: and 64 hex digits";
    if (digest)
        (void)text_copy(name->reference, sizeof(name->reference), digest);
    return NULL;
}

int image_name_parse(const char *text, struct image_name *out, struct error *err)
{
    const char *plain = text_after(text, "http://");
    struct image_name name = {
        .is_plain_http = plain, .host = HUB_HOST, .port = plain ? 80 : 443, .reference = "latest"
    };
    char copy[IMAGE_NAME_MAX_BYTES + 1];
    const char *fault =
        text_copy(copy, sizeof(copy), plain ? plain : text) < 0 ? "it is too long" : find_fault(copy, &name);
    if (fault)
        return error_refuse(err, ERROR_INVALID, "\"%.200s\" is not the name of an image: %s", text, fault);
    *out = name;
    return 0;
}
