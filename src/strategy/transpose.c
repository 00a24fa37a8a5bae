/* Transposes a square of elements in registers: each round interleaves the upper half's rows with the lower's. */
#include "strategy/generator.h"

static tn_node interleaving(tn_ctx *cx, int lanes, int half) {
    tn_nodes picks = {0};
    for (int i = 0; i < lanes; i++) TN_PUSH(cx, picks, tn_int(cx, half * lanes / 2 + i / 2 + i % 2 * lanes));
    return tn_list(cx, picks.at, lanes);
}

tn_node tn_transpose_square(tn_ctx *cx, tn_node square, tn_node buffer, tn_node start, tn_node stride, int lanes) {
    tn_node one = tn_int(cx, 1), *rows = TN_NEW(cx, tn_node, (size_t)lanes), *held = TN_NEW(cx, tn_node, (size_t)lanes);
    tn_nodes statements = {0};
    for (int i = 0; i < lanes; i++)
        rows[i] = tn_read(cx, buffer, tn_ramp(cx, tn_add(cx, start, tn_mul(cx, stride, tn_int(cx, i))), one, lanes));
    for (int done = 1; done < lanes; done *= 2) {
        for (int i = 0; i < lanes; i++) {
            held[i] = tn_var(cx, "row", rows[i]->dtype);
            TN_PUSH(cx, statements, tn_bind(cx, held[i], rows[i]));
        }
        for (int i = 0; i < lanes; i++)
            rows[i] = tn_shuffle(cx, held[i / 2], held[(i + lanes) / 2], interleaving(cx, lanes, i % 2));
    }
    for (int i = 0; i < lanes; i++)
        TN_PUSH(cx, statements,
                tn_assign(cx, square, tn_ramp(cx, tn_int(cx, (int64_t)i * lanes), one, lanes), rows[i]));
    return tn_seq(cx, statements.at, statements.count);
}
