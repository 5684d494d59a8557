/* Objects in an S3 bucket, addressed by path. libcurl signs the requests. */
#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/text.h"
#include "services/vmm-worker/blob/s3_reply.h"

#include <curl/curl.h>
#include <string.h>
#include <sys/param.h>

#define URL_SIZE 512
#define IDLE_HANDLES_MAX 16
#define ATTEMPTS 3
#define RETRY_MS 200
#define CONNECT_MS 5000L
#define ERROR_MAX_BYTES ((size_t)64 << 10)
#define LISTING_MAX_BYTES ((size_t)8 << 20)
#define PLAIN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

struct address {
    char bucket_url[URL_SIZE];
    char prefix[URL_SIZE]; /* Empty, or it ends with a slash. */
};

struct s3 {
    struct objects objects;
    const struct blob_settings *settings;
    struct address address;
    pthread_mutex_t lock;
    size_t idle_count;
    CURL *idle[IDLE_HANDLES_MAX]; /* Each keeps its connection. */
};

struct call {
    const char *method;
    const char *name;
    const char *query; /* With it the call is to the bucket. Sorted and escaped, which older libcurl leaves to us. */
    struct span body;
    size_t max_bytes;
    struct buffer *reply;
    long status;
};

static int address_parse(const char *url, struct address *out, struct error *err)
{
    const char *host = text_after(url, "https://") ? text_after(url, "https://") : text_after(url, "http://");
    size_t host_length = host ? strspn(host, PLAIN_CHARACTERS ":[]") : 0;
    const char *bucket = host_length > 0 && host[host_length] == '/' ? host + host_length + 1 : "";
    const char *rest = bucket + strspn(bucket, PLAIN_CHARACTERS);
    /* The text is not quoted, since it may hold a password. */
    if (rest == bucket || rest[strspn(rest, PLAIN_CHARACTERS "/")] || strstr(rest, "//") || strstr(url, "/.") ||
        strlen(url) >= URL_SIZE - 1)
        return error_refuse(err, ERROR_INVALID,
                            "it is neither an absolute path nor http(s)://HOST/BUCKET[/PREFIX], with only letters, "
                            "digits and ._- in the names");
    text_format(out->bucket_url, sizeof out->bucket_url, "%.*s", (int)(rest - url), url);
    rest += *rest == '/';
    text_format(out->prefix, sizeof out->prefix, "%s%s", rest, *rest && rest[strlen(rest) - 1] != '/' ? "/" : "");
    return 0;
}

int s3_check_url(const char *url, struct error *err)
{
    return address_parse(url, &(struct address){ 0 }, err);
}

static CURL *handle_take(struct s3 *s3)
{
    LOCK_SCOPE(&s3->lock);
    return s3->idle_count > 0 ? s3->idle[--s3->idle_count] : curl_easy_init();
}

static void handle_give_back(struct s3 *s3, CURL *curl)
{
    curl_easy_reset(curl);
    LOCK_SCOPE(&s3->lock);
    if (s3->idle_count < IDLE_HANDLES_MAX)
        s3->idle[s3->idle_count++] = curl;
    else
        curl_easy_cleanup(curl);
}

static size_t on_reply_bytes(char *bytes, size_t unit, size_t count, void *context)
{
    struct call *call = context;
    size_t size = unit * count;
    bool fits = call->reply->size + size <= MAX(call->max_bytes, ERROR_MAX_BYTES);
    return fits && buffer_append(call->reply, bytes, size) == 0 ? size : 0;
}

static void set_access(CURL *curl, const struct blob_settings *settings)
{
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    if (settings->ca_file[0])
        curl_easy_setopt(curl, CURLOPT_CAINFO, settings->ca_file);
    if (!settings->access_key[0])
        return;
    char scope[128];
    text_format(scope, sizeof scope, "aws:amz:%s:s3", settings->region);
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, scope);
    curl_easy_setopt(curl, CURLOPT_USERNAME, settings->access_key);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, settings->secret_key);
}

/* The server holds the body against its signed digest, so what it acknowledges is what was sent. */
static CURLcode attempt(struct s3 *s3, struct call *call, const char *url, struct deadline deadline)
{
    char digest[128];
    text_format(digest, sizeof digest, "x-amz-content-sha256: %s", digest_of(call->body.data, call->body.size).hex);
    struct curl_slist type = { (char *)"Content-Type: application/octet-stream" };
    struct curl_slist headers = { digest, call->body.data ? &type : NULL };

    CURL *curl = handle_take(s3);
    if (!curl)
        return CURLE_OUT_OF_MEMORY;
    set_access(curl, s3->settings);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->method);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)(strcmp(call->method, "HEAD") == 0));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, &headers);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_MS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)MAX(deadline_left_ms(deadline), 1));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_reply_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, call);
    if (call->body.data) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call->body.data);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)call->body.size);
    }
    buffer_consume(call->reply, call->reply->size);
    CURLcode result = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &call->status);
    handle_give_back(s3, curl);
    return result;
}

static int judge(const struct s3 *s3, const struct call *call, CURLcode result, struct error *err)
{
    if (result == CURLE_OK && call->status / 100 == 2)
        return 0;
    char code[S3_CODE_SIZE], quote[2 * S3_CODE_SIZE], cause[256];
    s3_read_error_code((struct span){ call->reply->data, call->reply->size }, code);
    if (result == CURLE_OK)
        text_format(cause, sizeof cause, "HTTP %ld %s", call->status,
                    text_escape(code, strlen(code), quote, sizeof quote));
    else
        text_copy(cause, sizeof cause, result == CURLE_WRITE_ERROR ? "it is too large" : curl_easy_strerror(result));
    int r = error_refuse(err, ERROR_UNAVAILABLE, "the blob store at %s has failed to %s %s: %s", s3->address.bucket_url,
                         call->query ? "list" : call->method, call->name, cause);
    /* Only the reply to a HEAD has no body. Any other 404 may be that of a missing bucket, or of a proxy. */
    bool is_absent = call->status == 404 && (strcmp(code, "NoSuchKey") == 0 || strcmp(call->method, "HEAD") == 0);
    return result == CURLE_WRITE_ERROR ? -EFBIG : result == CURLE_OK && is_absent && !call->query ? -ENOENT : r;
}

static int perform(struct objects *objects, struct call call, struct deadline deadline, struct error *err)
{
    struct s3 *s3 = (struct s3 *)objects;
    const struct address *address = &s3->address;
    CLEANUP(buffer_clear) struct buffer url = { 0 };
    CLEANUP(buffer_clear) struct buffer unwanted = { 0 };
    if ((call.query ? buffer_printf(&url, "%s?%s", address->bucket_url, call.query)
                    : buffer_printf(&url, "%s/%s%s", address->bucket_url, address->prefix, call.name)) < 0)
        return error_no_memory(err);
    if (!call.reply)
        call.reply = &unwanted;

    deadline = deadline_earlier(deadline, deadline_in(s3->settings->timeout_ms));
    for (uint64_t count = 1;; count++) {
        CURLcode result = attempt(s3, &call, (char *)url.data, deadline);
        bool may_pass = result == CURLE_OK ? call.status >= 500 || call.status == 429 : result != CURLE_WRITE_ERROR;
        if (!may_pass || count == ATTEMPTS || (uint64_t)deadline_left_ms(deadline) <= count * RETRY_MS)
            return judge(s3, &call, result, err);
        deadline_sleep(deadline_in(count * RETRY_MS));
    }
}

static int get_object(struct objects *objects, const char *name, size_t max_bytes, struct buffer *out,
                      struct deadline deadline, struct error *err)
{
    return perform(objects, (struct call){ "GET", name, .max_bytes = max_bytes, .reply = out }, deadline, err);
}

static int put_object(struct objects *objects, const char *name, struct span bytes, struct deadline deadline,
                      struct error *err)
{
    int r = perform(objects, (struct call){ "PUT", name, .body = bytes }, deadline, err);
    return r < 0 ? -EIO : 0;
}

static int has_object(struct objects *objects, const char *name, struct deadline deadline, struct error *err)
{
    int r = perform(objects, (struct call){ "HEAD", name }, deadline, err);
    return r == 0 ? 1 : r == -ENOENT ? 0 : r;
}

static int remove_object(struct objects *objects, const char *name, struct deadline deadline, struct error *err)
{
    int r = perform(objects, (struct call){ "DELETE", name }, deadline, err);
    return r == -ENOENT ? 0 : r;
}

struct listing {
    const char *wanted;
    size_t prefix_length;
    object_visit_fn *visit;
    void *context;
};

static int on_listed(void *context, const struct object_entry *entry, struct error *err)
{
    const struct listing *listing = context;
    const char *rest = text_after(entry->name, listing->wanted);
    if (!rest || !*rest || rest[strlen(rest) - 1] == '/')
        return 0;
    struct object_entry own = { entry->name + listing->prefix_length, entry->modified_at_ms };
    return listing->visit(listing->context, &own, err);
}

static int add_parameter(struct buffer *query, const char *name, const char *value)
{
    char *escaped = curl_easy_escape(NULL, value, 0);
    int r = escaped ? buffer_printf(query, "%s%s=%s", query->size ? "&" : "", name, escaped) : -ENOMEM;
    curl_free(escaped);
    return r;
}

static int list_objects(struct objects *objects, const char *directory, object_visit_fn *visit, void *context,
                        struct deadline deadline, struct error *err)
{
    const char *prefix = ((struct s3 *)objects)->address.prefix;
    char wanted[URL_SIZE + OBJECT_NAME_SIZE];
    text_format(wanted, sizeof wanted, "%s%s/", prefix, directory);
    struct listing listing = { wanted, strlen(prefix), visit, context };
    char token[S3_TOKEN_SIZE] = "";
    int r;
    do {
        CLEANUP(buffer_clear) struct buffer query = { 0 };
        CLEANUP(buffer_clear) struct buffer page = { 0 };
        if ((token[0] && add_parameter(&query, "continuation-token", token) < 0) ||
            add_parameter(&query, "list-type", "2") < 0 || add_parameter(&query, "prefix", wanted) < 0)
            return error_no_memory(err);
        struct call call = { "GET", directory, (char *)query.data, .max_bytes = LISTING_MAX_BYTES, .reply = &page };
        r = perform(objects, call, deadline, err);
        if (r == 0)
            r = s3_read_listing((struct span){ page.data, page.size }, on_listed, &listing, token, err);
    } while (r == 0 && token[0]);
    return r;
}

static void free_s3(struct objects *objects)
{
    struct s3 *s3 = (struct s3 *)objects;
    while (s3->idle_count > 0)
        curl_easy_cleanup(s3->idle[--s3->idle_count]);
    free(s3);
}

int s3_open(const struct blob_settings *settings, struct objects **out, struct error *err)
{
    struct address address;
    int r = address_parse(settings->url, &address, err);
    if (r < 0)
        return error_wrap(err, r, "store.url");
    if (!settings->access_key[0] != !settings->secret_key[0])
        return error_refuse(err, ERROR_INVALID, "store.access_key and store.secret_key go together");
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(err, -EIO, "cannot start libcurl");
    struct s3 *s3 = malloc(sizeof *s3);
    if (!s3)
        return error_no_memory(err);
    *s3 = (struct s3){
        .objects = { get_object, put_object, has_object, remove_object, list_objects, free_s3 },
        .settings = settings,
        .address = address,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    *out = &s3->objects;
    return 0;
}
