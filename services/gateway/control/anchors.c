#include "services/gateway/control/anchors.h"

#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/log.h"

#include <endian.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/mman.h>

static int anchor_append(X509 *certificate, struct buffer *out)
{
    unsigned char *der = NULL;
    int size = i2d_X509(certificate, &der);
    uint32_t header[] = { htole32((uint32_t)X509_subject_name_hash(certificate)), htole32((uint32_t)size) };
    int r = size > 0 ? buffer_append(out, header, sizeof(header)) : -ENOMEM;
    if (r == 0)
        r = buffer_append(out, der, (size_t)size);
    OPENSSL_free(der);
    return r;
}

static int file_append(const char *path, struct buffer *out, struct error *err)
{
    CLEANUP(fclosep) FILE *file = fopen(path, "re");
    if (!file)
        return error_errno(err, -errno, "cannot read %s", path);
    int r = -ENODATA;
    for (X509 *certificate; r != -ENOMEM && (certificate = PEM_read_X509(file, NULL, NULL, NULL));
         X509_free(certificate))
        r = anchor_append(certificate, out);
    bool is_at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    if (r == -ENOMEM)
        return error_no_memory(err);
    if (r < 0 || !is_at_end)
        return error_set(err, -EINVAL, "%s holds %s certificate in PEM form", path, is_at_end ? "no" : "a damaged");
    return 0;
}

int anchors_pack(const char *extra_path, int *fd, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer packed = { 0 };
    if (file_append(X509_get_default_cert_file(), &packed, err) < 0)
        log_warn("the host's own roots are not trusted: %s", err->message);
    int r = *extra_path ? file_append(extra_path, &packed, err) : 0;
    if (r < 0)
        return error_wrap(err, r, "gateway.upstream_ca");

    CLEANUP(closep) int memory = memfd_create("anchors", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    r = memory < 0 ? -errno : fd_write_all(memory, packed.data, packed.size, deadline_in(0));
    if (r == 0 && fcntl(memory, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        r = -errno;
    if (r < 0)
        return error_errno(err, r, "cannot share the trusted roots");
    *fd = take_fd(&memory);
    return 0;
}
