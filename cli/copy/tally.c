#include "cli/copy/tally.h"

#include "cli/report.h"
#include "cli/size.h"
#include "lib/deadline.h"

#define FIRST_SHOW_MS 1000
#define SHOW_EVERY_MS 200

void tally_add(struct tally *tally, uint64_t size_bytes)
{
    tally->size_bytes += size_bytes;
    uint64_t now_ms = clock_monotonic_ms();
    if (tally->show_at_ms == 0)
        tally->show_at_ms = now_ms + FIRST_SHOW_MS;
    if (tally->is_quiet || now_ms < tally->show_at_ms)
        return;

    tally->show_at_ms = now_ms + SHOW_EVERY_MS;
    progress_show("Copying... %s%s%s", size_format(tally->size_bytes).text, tally->total_bytes ? " of " : "",
                  tally->total_bytes ? size_format(tally->total_bytes).text : "");
}
