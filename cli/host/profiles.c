#include "cli/host/profiles.h"

#include "cli/host/mounts.h"
#include "cli/host/subprocess.h"
#include "cli/output/report.h"
#include "lib/cidr.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/host_name.h"
#include "lib/text.h"

#include <curl/curl.h>
#include <jansson.h>
#include <string.h>

/* Each script prints URLs, among any other words, and neither writes nor uses the network. $1 is the images' directory.
 */
static const struct source {
    const char *name;
    const char *script;
} sources[] = {
    { "apt", "sed -n 's/^URIs://p' \"$1/templates/base/apt.sources\"\n"
             "apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' | sort -u" },

    /* The default index keeps its files on a second host, which only pip's own module names. */
    { "pip", "python3 -B -c '\n"
             "import glob, sys\n"
             "sys.path += glob.glob(\"/usr/share/python-wheels/pip-*.whl\")\n"
             "from pip._internal.models.index import PyPI\n"
             "print(PyPI.simple_url, \"https://\" + PyPI.file_storage_domain)\n"
             "from pip._internal.configuration import Configuration\n"
             "settings = Configuration(isolated=False)\n"
             "settings.load()\n"
             "for section in (\":env:\", \"install\", \"global\"):\n"
             "    for key in (\"index-url\", \"extra-index-url\"):\n"
             "        try: print(settings.get_value(section + \".\" + key))\n"
             "        except Exception: pass'" },

    { "npm", "npm config get registry --no-update-notifier --logs-max=0 --cache=/dev/null" },
};

static void url_freep(CURLU **url)
{
    curl_url_cleanup(*url);
}

static void url_part_freep(char **part)
{
    curl_free(*part);
}

/* The allow entry for an HTTP URL, which keeps none of its credentials. NULL for any other word. */
static json_t *entry_for(const char *word)
{
    CLEANUP(url_freep) CURLU *url = curl_url();
    CLEANUP(url_part_freep) char *host = NULL;
    CLEANUP(url_part_freep) char *port_text = NULL;
    uint64_t port;
    if (!url || !(text_after(word, "http://") || text_after(word, "https://")) ||
        curl_url_set(url, CURLUPART_URL, word, 0) != CURLUE_OK ||
        curl_url_get(url, CURLUPART_HOST, &host, 0) != CURLUE_OK ||
        curl_url_get(url, CURLUPART_PORT, &port_text, CURLU_DEFAULT_PORT) != CURLUE_OK ||
        text_to_u64(port_text, UINT16_MAX, &port) < 0 || port == 0)
        return NULL;

    struct cidr address;
    if (cidr_parse(host, &address) == 0)
        return json_pack("{s:s, s:[i]}", "ip", host, "ports", (int)port);
    char name[HOST_NAME_SIZE];
    if (host_name_normalize(host, strlen(host), name) < 0 || !strchr(name, '.'))
        return NULL;
    if (port == 80 || port == 443)
        return json_pack("{s:s}", "domain", name);
    return json_pack("{s:s, s:[i]}", "domain", name, "ports", (int)port);
}

static bool array_holds(const json_t *array, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_equal(json_array_get(array, i), value))
            return true;
    return false;
}

static int profile_write(const struct source *source, const char *images_dir, const char *path, struct error *err)
{
    /* From the root, so that no project's own settings count. A tool that fails has said all that it knows. */
    const char *argv[] = { "sh", "-c", "cd / && eval \"$0\" 2>/dev/null; true", source->script, images_dir, NULL };
    struct printed printed;
    int r = subprocess_run(argv, &printed, err);
    if (r < 0)
        return r;

    json_auto_t *allow = json_array();
    char *rest = printed.text;
    for (const char *word; (word = strsep(&rest, " \t\n"));) {
        json_auto_t *entry = entry_for(word);
        if (entry && !array_holds(allow, entry) && json_array_append(allow, entry) < 0)
            return error_no_memory(err);
    }
    if (json_array_size(allow) == 0)
        return 0;

    json_auto_t *policy = json_pack("{s:{s:s, s:O}}", "egress", "default_action", "deny", "allow", allow);
    CLEANUP(freep) char *text = json_dumps(policy, JSON_INDENT(2));
    r = text ? fs_replace(path, text, strlen(text), 0644) : -ENOMEM;
    return r < 0 ? error_errno(err, r, "cannot write %s", path) : 0;
}

void profiles_write(const struct site *site, const struct host_settings *settings)
{
    for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
        struct path path = site_path(site, "profiles/%s.json", sources[i].name);
        struct error err = { 0 };
        if (access(path.text, F_OK) < 0 && profile_write(&sources[i], settings->images_dir, path.text, &err) < 0)
            report("there will be no profile %s: %s", sources[i].name, err.message);
    }
}

int profiles_mount(const struct site *site, struct error *err)
{
    struct path path = site_path(site, "profiles");
    int r = fs_make_directories(path.text, 0755);
    if (r < 0)
        return error_errno(err, r, "cannot make %s", path.text);
    return mounts_bind(path.text, site_run_path(site, "profiles").text, err);
}
