#include "cli/template/parcel.h"

#include "cli/client/call.h"
#include "cli/template/pack.h"
#include "lib/cleanup.h"
#include "lib/context_path.h"
#include "lib/digest.h"
#include "lib/recipe.h"
#include "lib/text.h"
#include "lib/word.h"

#include <fcntl.h>
#include <string.h>

#define FLUSH_MAX_MS ((uint64_t)10 * 60 * 1000)

static void hash_freep(EVP_MD_CTX **hash)
{
    EVP_MD_CTX_free(*hash);
}

static int hash_open(EVP_MD_CTX **out, struct error *err)
{
    *out = EVP_MD_CTX_new();
    return *out && EVP_DigestInit(*out, EVP_sha256()) ? 0 : error_no_memory(err);
}

static size_t source_read(char *out, size_t one, size_t size, void *fd)
{
    ssize_t count = read(*(int *)fd, out, one * size);
    return count < 0 ? CURL_READFUNC_ABORT : (size_t)count;
}

static int upload_once(struct client *client, const char *path, int fd, struct error *err)
{
    off_t size_bytes = lseek(fd, 0, SEEK_END);
    if (size_bytes < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return error_errno(err, -errno, "cannot read it twice, as a file can be");
    const struct api_request request = { .method = "PUT",
                                         .path = path,
                                         .source = { source_read, &fd, (uint64_t)size_bytes },
                                         .silence_max_ms = FLUSH_MAX_MS,
                                         .doing = "Uploading" };
    CLEANUP(exchange_freep) struct exchange *exchange = NULL;
    return exchange_open(client, &request, &exchange, err);
}

static int parcel_send(struct client *client, const char *template, int fd, EVP_MD_CTX *hash, struct parcel_key *out,
                       struct error *err)
{
    uint8_t digest[DIGEST_BYTES];
    if (!EVP_DigestFinal(hash, digest, NULL))
        return error_no_memory(err);
    text_hex(digest, sizeof digest, out->text);

    struct api_path path;
    api_path_format(&path, "/v1/templates/%s/uploads/%s", template, out->text);
    int r = call_get(client, path.text, NULL, err);
    if (r == 0 || err->kind != ERROR_NOT_FOUND)
        return r;
    struct retry retry = { 0 };
    do
        r = upload_once(client, path.text, fd, err);
    while (r < 0 && client_retries(client, &retry, err));
    return r;
}

int parcel_send_archive(struct client *client, const char *template, const char *path, struct parcel_key *out,
                        struct error *err)
{
    CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    CLEANUP(hash_freep) EVP_MD_CTX *hash = NULL;
    int r = fd < 0 ? error_errno(err, -errno, "cannot open it") : hash_open(&hash, err);
    if (r == 0)
        r = file_hash(fd, hash, NULL, err);
    if (r == 0)
        r = parcel_send(client, template, fd, hash, out, err);
    return r < 0 ? error_wrap(err, r, "%s", path) : 0;
}

static const char *look_up_nothing(const void *context, const char *name)
{
    (void)context, (void)name;
    return NULL;
}

/* A source with a variable in it may be anything below its last plain directory, since the image has variables too. */
static int pattern_add(Bus__Step *patterns, const char *source, struct error *err)
{
    size_t size = strcspn(source, "$");
    if (source[size]) {
        size = strcspn(source, "$\"'\\");
        while (size > 0 && source[size - 1] != '/')
            size--;
    }
    CLEANUP(freep) char *known = strndup(source, size);
    CLEANUP(freep) char *word = NULL;
    int r = known ? word_expand(known, WORD_QUOTED, (struct word_scope){ look_up_nothing }, &word, err)
                  : error_no_memory(err);
    if (r < 0)
        return r;
    char clean[PATH_MAX];
    if (context_path_clean(word, clean) < 0)
        return error_refuse(err, ERROR_INVALID, "the source \"%.200s\" is not inside the context", word);
    return step_add_word(patterns, clean) < 0 ? error_no_memory(err) : 0;
}

int parcel_send_sources(struct client *client, const char *template, const struct build_context *context,
                        const Bus__Step *step, struct parcel_key *out, struct error *err)
{
    /* Not /tmp, which is often in memory. */
    const char *scratch = getenv("TMPDIR");
    char path[PATH_MAX];
    (void)text_format(path, sizeof path, "%s/berth-XXXXXX", scratch && *scratch ? scratch : "/var/tmp");
    CLEANUP(closep) int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0 || unlink(path) < 0)
        return error_errno(err, -errno, "cannot make %s", path);

    CLEANUP(message_freep) Bus__Step *patterns = message_new(&bus__step__descriptor);
    CLEANUP(hash_freep) EVP_MD_CTX *hash = NULL;
    int r = patterns ? hash_open(&hash, err) : error_no_memory(err);
    for (size_t i = 0; r == 0 && i + 1 < step->n_words; i++)
        r = pattern_add(patterns, step->words[i], err);
    if (r == 0)
        r = context_pack(context, patterns->n_words, patterns->words, fd, hash, err);
    if (r == 0)
        r = parcel_send(client, template, fd, hash, out, err);
    return r < 0 ? error_wrap(err, r, "%s", step->title) : 0;
}
