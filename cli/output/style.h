/* Whether a stream may be drawn on, and in which colours. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

enum style { STYLE_PLAIN, STYLE_TITLE, STYLE_GOOD, STYLE_DOUBTFUL, STYLE_BAD };

/* It is a terminal that obeys escape sequences. */
bool style_can_draw(FILE *stream);

/* The style of a text that begins with a state, such as "running" or "failed (crash)". */
enum style style_of_state(const char *text);

/* As line_write(). The text is plain unless the stream can be drawn on, and NO_COLOR is unset or empty. */
void style_write(FILE *stream, enum style style, const char *text);
