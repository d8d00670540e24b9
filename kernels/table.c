// Every check, and the suites that are built in.
#include "kernels/framework/check.h"

// clang-format off
#define CHECKS(X)      \
    X(typecast)        \
    X(matrix_copy)     \
    X(atomics)         \
    X(vector_add)      \
    X(nested_vectors)  \
    X(memory)          \
    X(sm_math)         \
    X(sm_tensor)       \
    X(sm_memory)       \
    X(sm_attention)    \
    X(sm_norm)         \
    X(sm_routing)      \
    X(sm_optimizer)    \
    X(sm_instructions) \
    X(gemm)            \
    X(pcie)            \
    X(p2p)             \
    X(collective)      \
    X(burn)            \
    X(kernel)
// clang-format on

#define X(name) extern const Check check_##name;
CHECKS(X)
#undef X

#define X(name) &check_##name,
const Check *const check_table[] = {CHECKS(X) NULL};
#undef X

extern const char suites_json[];

json_t *builtin_suites(void)
{
    return must(json_loads(suites_json, 0, NULL));
}
