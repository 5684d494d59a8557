/* Which records of KV a host may read and write. */
#pragma once

#include "lib/bucket.h"

struct petition {
    struct bus *bus;
    const char *host;
    enum bucket_name bucket;
    const char *key;
};

/* ERROR_FORBIDDEN for a bucket or a key of which a host may learn nothing. */
int rights_check_key(const struct petition *petition, struct error *err);

/* Takes out of a value that was read what the host may not see. */
int rights_censor(const struct petition *petition, ProtobufCBinaryData *value, struct error *err);

/* `present` is what the key holds and `next` what it is to hold. Either may be NULL, for nothing. */
int rights_check_write(const struct petition *petition, const ProtobufCBinaryData *present,
                       const ProtobufCBinaryData *next, struct error *err);
