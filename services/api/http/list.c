#include "services/api/http/list.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

struct reader header_list_of(const char *list)
{
    return reader_of(list, list ? strlen(list) : 0);
}

bool header_list_next(struct reader *list, struct span *out)
{
    while (list->left > 0 && (*list->next == ',' || isblank(*list->next)))
        reader_skip(list, 1);

    struct reader start = *list;
    reader_seek(list, ',');
    size_t size = start.left - list->left;
    while (size > 0 && isblank(start.next[size - 1]))
        size--;
    return size > 0 && reader_span(&start, size, out);
}

bool header_list_has(const char *list, const char *item)
{
    struct reader rest = header_list_of(list);
    for (struct span next; header_list_next(&rest, &next);)
        if (next.size == strlen(item) && strncasecmp((const char *)next.data, item, next.size) == 0)
            return true;
    return false;
}
