/* The two XML documents that S3 answers with: a page of a listing, and an error. */
#pragma once

#include "services/vmm-worker/blob/objects.h"

#define S3_TOKEN_SIZE 2048
#define S3_CODE_SIZE 64

/* Visits each object, by its whole key. `token` gets what asks for the next page, or is empty after the last. A
 * listing that is cut short is refused: a collector would take what is left out for absent. */
int s3_read_listing(struct span body, object_visit_fn *visit, void *context, char token[S3_TOKEN_SIZE],
                    struct error *err);

/* Such as NoSuchKey. Empty if the body has none. */
void s3_read_error_code(struct span body, char out[S3_CODE_SIZE]);
