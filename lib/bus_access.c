#include "lib/bus_access.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#define FILE_MAX_BYTES ((size_t)1024 * 1024)
#define FIELD(field) offsetof(struct bus_access, field)

int bus_servers_parse(const char *urls, struct bus_servers *out, struct error *err)
{
    if (text_copy(out->text, sizeof(out->text), urls) < 0)
        return error_refuse(err, ERROR_INVALID, "the bus's URLs take more than %zu bytes", sizeof(out->text) - 1);
    out->count = 0;
    char *rest = NULL;
    for (char *url = strtok_r(out->text, ", \t", &rest); url; url = strtok_r(NULL, ", \t", &rest)) {
        if (out->count == BUS_SERVERS_MAX)
            return error_refuse(err, ERROR_INVALID, "the bus can have at most %d URLs", BUS_SERVERS_MAX);
        out->urls[out->count++] = url;
    }
    return out->count > 0 ? 0 : error_refuse(err, ERROR_INVALID, "the bus needs a URL, such as nats://HOST:4222");
}

static int urls_check(const char *urls, struct error *err)
{
    return bus_servers_parse(urls, &(struct bus_servers){ 0 }, err);
}

static const struct config_key keys[] = {
    { "url", CONFIG_TEXT, FIELD(urls), "nats://127.0.0.1:4222", .check = urls_check },
    { "password", CONFIG_TEXT, FIELD(password) },
    { "ca_file", CONFIG_TEXT, FIELD(ca_file) },
    { "credentials_dir", CONFIG_TEXT, FIELD(credentials_dir) },
};

struct config_section bus_access_section(struct bus_access *access)
{
    return (struct config_section){ "bus", keys, ARRAY_SIZE(keys), access };
}

/* cnats reads them from a file at each reconnection, when the real one is out of the service's reach. */
static int credentials_load(struct bus_access *access, struct error *err)
{
    char path[PATH_MAX];
    CLEANUP(freep) char *text = NULL;
    size_t size = 0;
    int r = text_format(path, sizeof(path), "%s/%s.creds", access->credentials_dir, access->user);
    if (r == 0)
        r = fs_read(path, FILE_MAX_BYTES, &text, &size);
    if (r < 0 || !text)
        return error_errno(err, r, "bus.credentials_dir: cannot read %s", path);

    int fd = memfd_create("credentials", MFD_CLOEXEC);
    r = fd < 0 ? -errno : fd_write_all(fd, text, size, deadline_in(0));
    explicit_bzero(text, size);
    if (r < 0)
        return error_errno(err, r, "cannot keep a copy of %s", path);
    return text_format(access->credentials, sizeof(access->credentials), "/proc/self/fd/%d", fd);
}

int bus_access_load(struct bus_access *access, const char *user, const char *host, struct error *err)
{
    access->user = user;
    access->host = host;
    int r = *access->ca_file ? fs_read(access->ca_file, FILE_MAX_BYTES, &access->roots, NULL) : 0;
    if (r < 0)
        return error_errno(err, r, "bus.ca_file: cannot read %s", access->ca_file);
    if (access->roots && !strstr(access->roots, "-----BEGIN CERTIFICATE-----"))
        return error_refuse(err, ERROR_INVALID, "bus.ca_file: %s holds no PEM certificate", access->ca_file);
    return *access->credentials_dir ? credentials_load(access, err) : 0;
}
