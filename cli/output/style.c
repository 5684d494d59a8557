#include "cli/output/style.h"

#include "cli/output/line.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <string.h>

bool style_can_draw(FILE *stream)
{
    const char *terminal = getenv("TERM");
    return isatty(fileno(stream)) && !(terminal && strcmp(terminal, "dumb") == 0);
}

enum style style_of_state(const char *text)
{
    static const struct {
        const char *word;
        enum style style;
    } states[] = {
        { "running", STYLE_GOOD },       { "ready", STYLE_GOOD },        { "active", STYLE_GOOD },
        { "moved", STYLE_GOOD },         { "ok", STYLE_GOOD },           { "paused", STYLE_DOUBTFUL },
        { "suspended", STYLE_DOUBTFUL }, { "cordoned", STYLE_DOUBTFUL }, { "waiting", STYLE_DOUBTFUL },
        { "warning", STYLE_DOUBTFUL },   { "failed", STYLE_BAD },        { "failing", STYLE_BAD },
        { "lost", STYLE_BAD },           { "blocked", STYLE_BAD },       { "problem", STYLE_BAD },
    };
    for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
        const char *rest = text_after(text, states[i].word);
        if (rest && (!*rest || *rest == ' '))
            return states[i].style;
    }
    return STYLE_PLAIN;
}

void style_write(FILE *stream, enum style style, const char *text)
{
    static const int codes[] = { [STYLE_TITLE] = 1, [STYLE_GOOD] = 32, [STYLE_DOUBTFUL] = 33, [STYLE_BAD] = 31 };
    const char *refusal = getenv("NO_COLOR");
    bool is_styled = style != STYLE_PLAIN && !(refusal && *refusal) && style_can_draw(stream);
    if (is_styled)
        (void)fprintf(stream, "\033[%dm", codes[style]);
    line_write(stream, "%s", text);
    if (is_styled)
        (void)fputs("\033[0m", stream);
}
