/* The one way by which anyone's text reaches a terminal: whatever a terminal would obey is written as \xNN. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

/* Writes no newline of its own, and escapes any in the format. Nothing is cut, at any length. */
void line_write(FILE *stream, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The same between two texts of our own, which are not escaped, and in one write. */
void line_vwrite(FILE *stream, const char *before, const char *after, const char *format, va_list arguments)
    __attribute__((format(printf, 4, 0)));

/* How many columns of a terminal the text takes, once it is escaped. */
int line_width(const char *text);
