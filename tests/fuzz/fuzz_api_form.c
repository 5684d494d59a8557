/* A multipart upload: no byte comes before its file's start, and the files hold no more than was sent. */
#include "lib/cleanup.h"
#include "services/api/http/exchange.h"
#include "services/api/http/form.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#define HEAD                                                                                                           \
    "POST / HTTP/1.1\r\nHost: x\r\nContent-Type: multipart/form-data; boundary=edge\r\nContent-Length: 1\r\n\r\n"

struct files {
    size_t count, size_bytes;
};

static int start_file(void *context, const char *file_name, struct error *err)
{
    (void)err;
    assert(!file_name || *file_name);
    ((struct files *)context)->count++;
    return 0;
}

static int take_bytes(void *context, struct span bytes, struct error *err)
{
    struct files *files = context;
    CLEANUP(buffer_clear) struct buffer copy = { 0 };
    assert(files->count > 0 && bytes.size > 0);
    files->size_bytes += bytes.size;
    return buffer_append(&copy, bytes.data, bytes.size) < 0 ? error_no_memory(err) : 0;
}

static enum MHD_Result keep_connection(void *http, struct MHD_Connection *connection, const char *url,
                                       const char *method, const char *version, const char *body,
                                       size_t *body_size, /* NOLINT(readability-non-const-parameter) */
                                       void **state)
{
    (void)url, (void)method, (void)version, (void)body, (void)body_size, (void)state;
    ((struct http_exchange *)http)->connection = connection;
    return MHD_YES;
}

/* The library reads the boundary from a connection, so one is left waiting for its body for good. */
static const struct http_exchange *waiting_exchange(void)
{
    static struct http_exchange http;
    static struct MHD_Daemon *server;
    if (server)
        return &http;
    int ends[2];
    const struct sockaddr peer = { .sa_family = AF_UNIX };
    server = MHD_start_daemon(MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, keep_connection, &http, MHD_OPTION_END);
    assert(server && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && write(ends[0], HEAD, strlen(HEAD)) > 0);
    assert(MHD_add_connection(server, ends[1], &peer, sizeof(peer)) == MHD_YES);
    while (!http.connection)
        assert(MHD_run(server) == MHD_YES);
    return &http;
}

static void parse(const uint8_t *data, size_t size, size_t step)
{
    struct files files = { 0 };
    struct error err = { 0 };
    CLEANUP(form_freep) struct form *form = NULL;
    int r = form_open(waiting_exchange(), &(struct form_taker){ "file", start_file, take_bytes, &files }, &form, &err);
    assert(r == 0);

    struct reader rest = reader_of(data, size);
    for (struct span part; r == 0 && rest.left > 0 && reader_span(&rest, MIN(step, rest.left), &part);)
        r = form_feed(form, part, &err);
    if (r == 0)
        r = form_finish(form, &err);
    assert(files.size_bytes <= size && (r == 0 || err.kind == ERROR_INVALID));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    parse(data, size, size);
    parse(data, size, 3);
    return 0;
}
