#include "services/api/http/form.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/http/exchange.h"

#include <string.h>
#include <strings.h>

#define FORM_TYPE "multipart/form-data"
#define PARSER_BYTES ((size_t)64 * 1024)

struct form {
    struct MHD_PostProcessor *parser;
    struct form_taker taker;
    char *empty_name; /* The name of the present part, until it has had a byte. */
    int result;
    struct error *err; /* During a feed. */
};

bool form_is_sent(const struct http_exchange *http)
{
    const char *type = http_header(http, "Content-Type");
    return type && strncasecmp(type, FORM_TYPE, strlen(FORM_TYPE)) == 0;
}

void form_unescape_name(char *name)
{
    const char *next = name;
    while (*next) {
        if (text_after(next, "%22")) {
            *name++ = '"';
            next += strlen("%22");
        } else {
            next += text_after(next, "\\\\") != NULL;
            *name++ = *next++;
        }
    }
    *name = '\0';
}

/* The library marks no part's start, and may give offset 0 again for a part of which it has given nothing yet. */
static int note_start(struct form *form, const char *file_name)
{
    if (form->empty_name && strcmp(form->empty_name, file_name) == 0)
        return 0;
    free(form->empty_name);
    form->empty_name = strdup(file_name);
    CLEANUP(freep) char *plain = strdup(file_name);
    if (!form->empty_name || !plain)
        return error_no_memory(form->err);
    form_unescape_name(plain);
    return form->taker.start(form->taker.context, *plain ? plain : NULL, form->err);
}

static enum MHD_Result on_piece(void *context, enum MHD_ValueKind kind, const char *field, const char *file_name,
                                const char *type, const char *encoding, const char *bytes, uint64_t offset, size_t size)
{
    (void)kind, (void)type, (void)encoding;
    struct form *form = context;
    if (!field || strcmp(field, form->taker.field) != 0)
        return MHD_YES;
    form->result = offset == 0 ? note_start(form, file_name ? file_name : "") : 0;
    if (form->result == 0 && size > 0) {
        free(TAKE(form->empty_name));
        form->result = form->taker.take(form->taker.context, (struct span){ (const uint8_t *)bytes, size }, form->err);
    }
    return form->result < 0 ? MHD_NO : MHD_YES;
}

int form_open(const struct http_exchange *http, const struct form_taker *taker, struct form **out, struct error *err)
{
    CLEANUP(freep) struct form *form = calloc(1, sizeof(*form));
    if (!form)
        return error_no_memory(err);
    form->taker = *taker;
    form->parser = MHD_create_post_processor(http->connection, PARSER_BYTES, on_piece, form);
    if (!form->parser)
        return error_refuse(err, ERROR_INVALID, "the form's Content-Type must name a boundary");
    *out = TAKE(form);
    return 0;
}

void form_freep(struct form **form)
{
    if (*form) {
        (void)MHD_destroy_post_processor((*form)->parser);
        free((*form)->empty_name);
    }
    free(TAKE(*form));
}

int form_feed(struct form *form, struct span bytes, struct error *err)
{
    form->err = err;
    if (MHD_post_process(form->parser, (const char *)bytes.data, bytes.size) == MHD_YES)
        return 0;
    return form->result < 0 ? form->result : error_refuse(err, ERROR_INVALID, "the body is not a valid " FORM_TYPE);
}

int form_finish(struct form *form, struct error *err)
{
    if (MHD_destroy_post_processor(TAKE(form->parser)) != MHD_YES)
        return error_refuse(err, ERROR_INVALID, "the form ends before its last boundary");
    return 0;
}
