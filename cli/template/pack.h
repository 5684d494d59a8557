/* The files of a context that some patterns choose, as a tar. */
#pragma once

#include "cli/template/parcel.h"

#include <openssl/evp.h>

/* The patterns are clean. `hash` gets the names, modes and contents, but no times: a file that was only touched
 * changes nothing. */
int context_pack(const struct build_context *context, size_t count, const char *const *patterns, int fd,
                 EVP_MD_CTX *hash, struct error *err);

/* Hashes what is left to read. Unless `to` is NULL, it is also written there. */
struct archive;
int file_hash(int fd, EVP_MD_CTX *hash, struct archive *to, struct error *err);
