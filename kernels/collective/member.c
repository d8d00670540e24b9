#include "kernels/collective/member.h"

#include <inttypes.h>

enum { MOST_NAMED = 3 };

json_t *member_new(int64_t node, int64_t rank, const char *gpu)
{
    return json_pack("{sI so so*}", "node", (json_int_t)node, "rank",
                     rank < 0 ? json_null() : json_integer(rank), "gpu", gpu ? json_textf("%.48s", gpu) : NULL);
}

static void append_name(Buffer *text, const json_t *member, bool with_node)
{
    const char *gpu = json_get_text(member, "gpu");
    if (json_is_integer(json_object_get(member, "rank")))
        buffer_printf(text, "rank %" PRId64 "%s", json_get_integer(member, "rank"), with_node ? " of " : "");
    if (with_node)
        buffer_printf(text, "node %" PRId64, json_get_integer(member, "node"));
    if (gpu)
        buffer_printf(text, " (%s)", gpu);
}

char *member_names(const json_t *members, bool with_nodes)
{
    AUTO_BUFFER text = {0};
    const size_t count = json_array_size(members);
    for (size_t i = 0; i < MIN(count, MOST_NAMED); i++) {
        buffer_puts(&text, i == 0 ? "" : (i + 1 == count ? " and " : ", "));
        append_name(&text, json_array_get(members, i), with_nodes);
    }
    if (count > MOST_NAMED)
        buffer_printf(&text, " and %zu more", count - MOST_NAMED);
    return xstrdup(buffer_text(&text));
}
