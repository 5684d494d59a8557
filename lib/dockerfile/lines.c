#include "lib/dockerfile/lines.h"

#include "lib/text.h"
#include "lib/word.h"

#include <ctype.h>
#include <string.h>

#define BLANKS " \t"

void instruction_clear(struct instruction *instruction)
{
    for (size_t i = 0; i < instruction->heredoc_count; i++)
        buffer_clear(&instruction->heredocs[i].text);
    buffer_clear(&instruction->text);
    *instruction = (struct instruction){ 0 };
}

static bool take_line(struct lines *lines, struct span *out)
{
    struct reader end = lines->unread;
    reader_seek(&end, '\n');
    if (lines->unread.left == 0 || !reader_span(&lines->unread, lines->unread.left - end.left, out))
        return false;
    (void)reader_skip(&lines->unread, 1);
    lines->count++;
    out->size -= out->size > 0 && out->data[out->size - 1] == '\r';
    return true;
}

static struct span without_leading(struct span line, const char *characters)
{
    struct reader rest = reader_of(line.data, line.size);
    while (rest.left > 0 && strchr(characters, *rest.next))
        (void)reader_skip(&rest, 1);
    return (struct span){ rest.next, rest.left };
}

static struct span without_final_blanks(struct span line)
{
    while (line.size > 0 && isblank(line.data[line.size - 1]))
        line.size--;
    return line;
}

static int join_lines(struct lines *lines, struct instruction *instruction, struct error *err)
{
    for (struct span line; take_line(lines, &line);) {
        struct span content = without_leading(line, BLANKS);
        if (content.size == 0 || content.data[0] == '#')
            continue;
        if (!instruction->line)
            instruction->line = lines->count;
        line = without_final_blanks(line);
        bool is_continued = line.data[line.size - 1] == '\\';
        if (buffer_printf(&instruction->text, "%.*s", (int)line.size - is_continued, (const char *)line.data) < 0)
            return error_no_memory(err);
        if (!is_continued)
            break;
    }
    return instruction->line > 0;
}

bool heredoc_parse(const char *word, size_t size, struct heredoc *out)
{
    char copy[sizeof(out->name) + 8];
    if (text_format(copy, sizeof(copy), "%.*s", (int)size, word) < 0)
        return false;
    const char *name = text_after(copy + strspn(copy, "0123456789"), "<<");
    if (!name)
        return false;
    out->strips_tabs = *name == '-';
    name += out->strips_tabs;
    size_t length = strlen(name);
    out->is_quoted = length >= 2 && strchr("\"'", *name) && name[length - 1] == *name;
    length -= out->is_quoted ? 2 : 0;
    name += out->is_quoted;
    /* Not a shift in $((1 <<2)), nor a string after <<<. */
    return length > 0 && (isalpha((unsigned char)*name) || *name == '_') && strcspn(name, "<>()'\";|&") >= length &&
           text_format(out->name, sizeof(out->name), "%.*s", (int)length, name) == 0;
}

static int read_heredoc(struct lines *lines, struct heredoc *heredoc, struct error *err)
{
    if (buffer_printf(&heredoc->text, "%s", "") < 0)
        return error_no_memory(err);
    for (struct span line; take_line(lines, &line);) {
        if (heredoc->strips_tabs)
            line = without_leading(line, "\t");
        if (line.size == strlen(heredoc->name) && memcmp(line.data, heredoc->name, line.size) == 0)
            return 0;
        if (buffer_printf(&heredoc->text, "%.*s\n", (int)line.size, (const char *)line.data) < 0)
            return error_no_memory(err);
    }
    return error_refuse(err, ERROR_INVALID, "no line ends the here-document %s", heredoc->name);
}

static int read_heredocs(struct lines *lines, struct instruction *instruction, struct error *err)
{
    for (const char *word = instruction->rest; *word; word += strspn(word, BLANKS)) {
        size_t size = word_length(word);
        struct heredoc found = { 0 };
        if (heredoc_parse(word, size, &found)) {
            if (instruction->heredoc_count == HEREDOCS_MAX)
                return error_refuse(err, ERROR_INVALID, "an instruction has at most %d here-documents", HEREDOCS_MAX);
            struct heredoc *heredoc = &instruction->heredocs[instruction->heredoc_count++];
            *heredoc = found;
            int r = read_heredoc(lines, heredoc, err);
            if (r < 0)
                return r;
        }
        word += size;
    }
    return 0;
}

int lines_next(struct lines *lines, struct instruction *out, struct error *err)
{
    instruction_clear(out);
    int r = join_lines(lines, out, err);
    if (r <= 0)
        return r;

    char *text = (char *)out->text.data;
    text[without_final_blanks((struct span){ out->text.data, out->text.size }).size] = '\0';
    text += strspn(text, BLANKS);
    size_t size = strcspn(text, BLANKS);
    for (size_t i = 0; i < size && i + 1 < sizeof(out->keyword); i++)
        out->keyword[i] = (char)toupper((unsigned char)text[i]);
    out->rest = text + size + strspn(text + size, BLANKS);

    if (strcmp(out->keyword, "RUN") == 0 || strcmp(out->keyword, "COPY") == 0 || strcmp(out->keyword, "ADD") == 0)
        r = read_heredocs(lines, out, err);
    return r < 0 ? r : 1;
}
