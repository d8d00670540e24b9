// How a GPU may differ from the node's others of its model.
#include <math.h>

#include "daemon/health/conditions.h"

// A sibling that has yet to report may be the one that this GPU differs from.
static Outcome differs_if(const Look *look, bool condition)
{
    if (condition)
        return HOLDS;
    return look->context->awaits_siblings ? UNDECIDED : OVER;
}

// A card of these models has NVLinks only if a bridge is fitted.
static bool takes_a_bridge(const char *model)
{
    static const char *const marks[] = {"PCIe", "PCIE", " NVL", "RTX", "Quadro", " A30", " A40"};
    for (size_t i = 0; i < ARRAY_LENGTH(marks); i++)
        if (strstr(model, marks[i]))
            return true;
    return false;
}

// No fault adds a link, so a GPU is compared with the sibling that has the most. has_fewer_links reports a link
// that was up and went down.
Outcome lacks_its_siblings_links(Look *look)
{
    const GpuContext *context = look->context;
    if (look->sample->mig_enabled.value != 0 || (look->value == 0 && takes_a_bridge(context->model)))
        return OVER;
    const double own = fmax(look->value, (double)look->health->most_nvlinks);
    double most = 0;
    for (size_t i = 0; i < context->sibling_count; i++)
        most = fmax(most, context->siblings[i]->nvlinks_up.value);
    buffer_printf(&look->detail, "%.0f of %.0f", own, most);
    return differs_if(look, own < most);
}

// One model is sold on boards that are built for different power.
static Value value_to_compare(const Look *look, size_t sibling)
{
    const Sample *other = look->context->siblings[sibling];
    const Value own_board = look->sample->power_default_limit_watts, board = other->power_default_limit_watts;
    const bool other_board = own_board.known && board.known && own_board.value != board.value;
    if (other_board && look->rule->reading == READING_INDEX(power_limit_watts))
        return (Value){0};
    return other->values[look->rule->reading];
}

// The rule's limit is the share by which two values may differ and still be alike.
static bool are_alike(const Look *look, double a, double b)
{
    return fabs(a - b) <= look->rule->limit * fmax(a, b);
}

static size_t count_siblings_with(const Look *look, double value)
{
    size_t count = 0;
    for (size_t i = 0; i < look->context->sibling_count; i++) {
        const Value other = value_to_compare(look, i);
        count += other.known && are_alike(look, other.value, value);
    }
    return count;
}

// The value that most of the GPUs have is taken to be right. In a tie it is the higher one: ECC on, or more
// power.
Outcome differs_from_siblings(Look *look)
{
    const size_t own_count = count_siblings_with(look, look->value) + 1;
    for (size_t i = 0; i < look->context->sibling_count; i++) {
        const Value other = value_to_compare(look, i);
        if (!other.known || are_alike(look, other.value, look->value))
            continue;
        const size_t count = count_siblings_with(look, other.value);
        if (count < own_count || (count == own_count && other.value < look->value))
            continue;
        if (readings[look->rule->reading].type == READING_FLAG)
            buffer_printf(&look->detail, "%s here, and %s", look->value != 0 ? "on" : "off",
                          other.value != 0 ? "on" : "off");
        else
            buffer_printf(&look->detail, "%.0f W here, and %.0f W", look->value, other.value);
        buffer_printf(&look->detail, " for %zu other%s", count, count == 1 ? "" : "s");
        return HOLDS;
    }
    return differs_if(look, false);
}
