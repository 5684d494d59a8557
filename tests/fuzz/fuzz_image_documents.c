/* An image's name, its manifest and configuration, and a registry's demand for a login. */
#include "lib/cleanup.h"
#include "lib/image_name.h"
#include "tests/fuzz/fuzzer.h"
#include "unpack/oci.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = { 0 };
    static struct oci_manifest manifest;
    if (oci_manifest_parse((struct span){ data, size }, &manifest, &err) == 0)
        assert(manifest.layer_count <= OCI_LAYERS_MAX &&
               (!manifest.is_index || image_digest_is_valid(manifest.next.text)));

    CLEANUP(message_freep) Bus__Settings *settings = message_new(&bus__settings__descriptor);
    if (oci_config_parse((struct span){ data, size }, settings, &err) == 0)
        for (size_t i = 0; i < settings->n_env; i++)
            assert(*settings->env[i]->name && !strchr(settings->env[i]->name, '='));

    CLEANUP(freep) char *text = strndup((const char *)data, size);
    struct oci_challenge challenge;
    if (oci_challenge_parse(text, &challenge, &err) == 0)
        assert(challenge.is_bearer == (*challenge.realm != '\0'));

    /* Its parts go into a URL as they are. */
    struct image_name name;
    if (image_name_parse(text, &name, &err) == 0)
        assert(name.port && !strpbrk(name.host, "/:@?#% ") && !strpbrk(name.repository, ":@?#% ") &&
               !strstr(name.repository, "/.") && !strpbrk(name.reference, "/@?#% "));
    return 0;
}
