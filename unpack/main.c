/* berth-unpack JOB: puts an image or a step's files on the disk of a build's sandbox. It runs in the guest, as root, so
 * that no host ever reads a registry's answer or a tenant's archive. It is static, since an image may hold nothing.
 * UnpackJob in proto/template.proto is its contract. */
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "unpack/account.h"
#include "unpack/copy.h"
#include "unpack/image.h"

#include <string.h>
#include <sys/stat.h>

#define JOB_MAX_BYTES ((size_t)4 << 20)

static int run_step(const Bus__Step *step, struct error *err)
{
    if (step && step->kind == BUS__STEP__KIND__COPY && step->n_words >= 2)
        return copy_sources(step, STDIN_FILENO, err);
    if (step && step->kind == BUS__STEP__KIND__WRITE && step->n_words == 3)
        return copy_text(step, err);
    if (step && step->kind == BUS__STEP__KIND__ACCOUNT && step->n_words == 1)
        return account_provide(step->words[0], err);
    return error_set(err, -EINVAL, "this is no step for berth-unpack");
}

static int run_image(const Bus__UnpackJob *job, struct error *err)
{
    CLEANUP(message_freep) Bus__Settings *settings = message_new(&bus__settings__descriptor);
    int r = settings ? image_install(job, settings, err) : error_no_memory(err);
    if (r == 0)
        r = owner_make_directories((struct owner){ 0 }, settings->workdir, err);
    if (r < 0)
        return r;
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    r = message_pack(&settings->base, &packed);
    if (r == 0)
        r = fd_write_all(STDOUT_FILENO, packed.data, packed.len, deadline_in(0));
    return r < 0 ? error_errno(err, r, "cannot report the image's settings") : 0;
}

static int run(const char *path, struct error *err)
{
    CLEANUP(freep) char *bytes = NULL;
    size_t size = 0;
    int r = fs_read(path, JOB_MAX_BYTES, &bytes, &size);
    if (r < 0)
        return error_errno(err, r, "cannot read %s", path);
    CLEANUP(message_freep) Bus__UnpackJob *job = bus__unpack_job__unpack(NULL, size, (uint8_t *)bytes);
    if (!job)
        return error_set(err, -EBADMSG, "%s holds no job", path);
    return job->kind == BUS__UNPACK_JOB__KIND__STEP ? run_step(job->step, err) : run_image(job, err);
}

int main(int argc, char **argv)
{
    /* It replaces the root file system, so it must never be run on a host by mistake. */
    char first[PATH_MAX] = "";
    bool is_in_guest = readlink("/proc/1/exe", first, sizeof(first) - 1) > 0 && argc == 2 &&
                       access("/sys/fs/cgroup/commands", F_OK) == 0 && text_after(first, "/init");
    struct error err = { .message = "this program runs in a template's build, and cannot be run by hand" };
    umask(022);
    if (is_in_guest && run(argv[1], &err) == 0)
        return EXIT_SUCCESS;
    char message[4 * sizeof(err.message)];
    (void)fprintf(stderr, "%s\n", text_escape(err.message, strlen(err.message), message, sizeof(message)));
    return EXIT_FAILURE;
}
