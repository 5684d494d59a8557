#include "guest/system/trust.h"

#include "guest/system/etc.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* update-ca-certificates builds the bundle from here, so the authority outlasts an upgrade of the system's. */
#define AUTHORITY_DIR "/usr/local/share/ca-certificates"
#define AUTHORITY_PATH AUTHORITY_DIR "/berth-sandbox.crt"
#define DEFAULT_BUNDLE_DIR "/etc/ssl/certs"
#define SUDOERS_PATH "/etc/sudoers.d/berth-trust"
#define PEM_START "-----BEGIN CERTIFICATE-----\n"
#define PEM_END "-----END CERTIFICATE-----\n"
#define PEM_MAX_BYTES 16384
#define BUNDLE_MAX_BYTES ((size_t)4 * 1024 * 1024)

static const char *const bundle_paths[] = {
    DEFAULT_BUNDLE_DIR "/ca-certificates.crt", /* Debian, Alpine, Arch */
    "/etc/pki/tls/certs/ca-bundle.crt",        /* Fedora */
    "/etc/ssl/ca-bundle.pem",                  /* SUSE */
};

static struct trust_files current;

static bool is_regular(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static const char *find_bundle(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(bundle_paths); i++)
        if (is_regular(bundle_paths[i]))
            return bundle_paths[i];
    return bundle_paths[0];
}

/* The work that is the same for every sandbox is done here, where a template pays for it once. */
int trust_init(struct error *err)
{
    (void)err;
    (void)fs_make_directories(AUTHORITY_DIR, 0755);
    (void)fs_make_directories(DEFAULT_BUNDLE_DIR, 0755);
    if (is_regular("/etc/sudoers") && !is_regular(SUDOERS_PATH)) {
        etc_write(SUDOERS_PATH,
                  "Defaults env_keep += \"SSL_CERT_FILE REQUESTS_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS\"\n");
        (void)chmod(SUDOERS_PATH, 0440);
    }
    const char *bundle = find_bundle();
    if (is_regular(AUTHORITY_PATH))
        current = (struct trust_files){ bundle, AUTHORITY_PATH };
    return 0;
}

struct trust_files trust_current(void)
{
    return current;
}

char *bundle_with_certificate(const char *bundle, const char *old, const char *pem)
{
    const char *cut = *old && strcmp(old, pem) != 0 ? strstr(bundle, old) : NULL;
    const char *rest = cut ? cut + strlen(old) : "";
    size_t kept = cut ? (size_t)(cut - bundle) : strlen(bundle);
    char *text = malloc(kept + strlen(rest) + strlen(pem) + sizeof("\n"));
    if (!text)
        return NULL;
    char *end = stpcpy(mempcpy(text, bundle, kept), rest);
    if (!strstr(text, pem))
        stpcpy(stpcpy(end, end == text || end[-1] == '\n' ? "" : "\n"), pem);
    return text;
}

static int write_text(const char *path, int flags, const char *before, const char *text)
{
    CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC | flags, 0644);
    int r = fd < 0 ? -errno : fd_write_all(fd, before, strlen(before), deadline_in(0));
    return r < 0 ? r : fd_write_all(fd, text, strlen(text), deadline_in(0));
}

/* A new sandbox does not wait for its bundle to be read, nor for the disk. */
static int add_first(const char *bundle_path, const char *pem)
{
    int r = write_text(bundle_path, O_APPEND, "\n", pem);
    return r < 0 ? r : write_text(AUTHORITY_PATH, O_TRUNC, "", pem);
}

/* Mends what a kill has lost or a copied disk has brought along. It writes nothing if all is well. */
static int add_again(const char *bundle_path, const char *pem)
{
    CLEANUP(freep) char *old = NULL;
    CLEANUP(freep) char *bundle = NULL;
    int r = fs_read(AUTHORITY_PATH, BUNDLE_MAX_BYTES, &old, NULL);
    if (r == 0 && is_regular(bundle_path))
        r = fs_read(bundle_path, BUNDLE_MAX_BYTES, &bundle, NULL);
    if (r < 0)
        return r;
    CLEANUP(freep) char *wanted = bundle_with_certificate(bundle ? bundle : "", old, pem);
    if (!wanted)
        return -ENOMEM;
    if (!bundle || strcmp(wanted, bundle) != 0)
        r = fs_replace(bundle_path, wanted, strlen(wanted), 0644);
    return r == 0 && strcmp(old, pem) != 0 ? fs_replace(AUTHORITY_PATH, pem, strlen(pem), 0644) : r;
}

int serve_trust(struct call *call, struct error *err)
{
    const char *pem = call->request->trust->certificate_pem;
    const char *end = strstr(pem, PEM_END);
    if (!text_after(pem, PEM_START) || !end || strcmp(end, PEM_END) != 0 || strlen(pem) > PEM_MAX_BYTES)
        return error_set(err, -EINVAL, "the authority is not one PEM certificate of up to %d bytes", PEM_MAX_BYTES);

    const char *bundle = find_bundle();
    int r = is_regular(AUTHORITY_PATH) ? add_again(bundle, pem) : add_first(bundle, pem);
    if (r < 0)
        return error_errno(err, r, "cannot add the sandbox's certificate authority to %s", bundle);
    current = (struct trust_files){ bundle, AUTHORITY_PATH };
    call_finish(call, 0, NULL);
    return 0;
}
