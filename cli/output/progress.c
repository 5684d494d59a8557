#include "cli/output/progress.h"

#include "cli/output/line.h"
#include "cli/output/size.h"
#include "cli/output/style.h"
#include "lib/deadline.h"
#include "lib/text.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"
#define FULL_BAR "########################"
#define BAR_WIDTH ((int)sizeof FULL_BAR - 1)
#define REDRAW_MS 100

static atomic_bool is_shown;
static _Atomic uint64_t shown_at_ms;

bool progress_is_visible(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return style_can_draw(stderr) && (foreground < 0 || foreground == getpgrp());
}

void progress_show(const char *format, ...)
{
    if (!progress_is_visible())
        return;
    is_shown = true;
    shown_at_ms = clock_monotonic_ms();

    /* A line that wrapped could not be erased. */
    va_list arguments;
    va_start(arguments, format);
    line_vwrite(stderr, ERASE_LINE WRAP_OFF, WRAP_ON, format, arguments);
    va_end(arguments);
}

static void bar_show(const char *doing, uint64_t done, uint64_t total, const char *figures)
{
    double share = done < total ? (double)done / (double)total : 1;
    progress_show("%s [%-*.*s] %3d%%  %s", doing, BAR_WIDTH, (int)(share * BAR_WIDTH), FULL_BAR, (int)(share * 100),
                  figures);
}

void progress_count(const char *doing, uint64_t done, uint64_t total)
{
    char figures[64];
    (void)text_format(figures, sizeof figures, "%" PRIu64 " of %" PRIu64, done, total);
    bar_show(doing, done, total, figures);
}

void progress_bytes(const char *doing, uint64_t done_bytes, uint64_t total_bytes)
{
    if (is_shown && clock_monotonic_ms() < shown_at_ms + REDRAW_MS)
        return;
    /* The total may be an estimate, and an upload counts its framing too. */
    if (total_bytes && done_bytes > total_bytes)
        done_bytes = total_bytes;
    char figures[64];
    (void)text_format(figures, sizeof figures, "%s of %s", size_format(done_bytes).text, size_format(total_bytes).text);
    if (total_bytes)
        bar_show(doing, done_bytes, total_bytes, figures);
    else
        progress_show("%s... %s", doing, size_format(done_bytes).text);
}

void progress_clear(void)
{
    if (atomic_exchange(&is_shown, false))
        (void)fputs(ERASE_LINE, stderr);
}
