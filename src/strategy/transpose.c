/* Transposes a square of elements in registers. Shuffles are cheapest within 128 bits, so it first transposes each
 * block of four by four, by interleaving, and then exchanges whole blocks. */
#include "strategy/generator.h"

enum { BLOCK = 4 };

static tn_node interleaved(tn_ctx *cx, const tn_node *rows, int row, int lanes) {
    int side = (int)tn_min64(lanes, BLOCK), own = row % side;
    tn_nodes picks = {0};
    for (int i = 0; i < lanes; i++)
        TN_PUSH(cx, picks, tn_int(cx, i - i % side + own % 2 * side / 2 + i % side / 2 + i % 2 * lanes));
    return tn_shuffle(cx, rows[row - own + own / 2], rows[row - own + (own + side) / 2], tn_list(cx, picks.at, lanes));
}

static tn_node exchanged(tn_ctx *cx, const tn_node *rows, int row, int lanes, int apart) {
    tn_nodes picks = {0};
    for (int i = 0; i < lanes; i++)
        TN_PUSH(cx, picks, tn_int(cx, (i & ~apart) + (row & apart) + (i & apart ? lanes : 0)));
    return tn_shuffle(cx, rows[row & ~apart], rows[row | apart], tn_list(cx, picks.at, lanes));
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
            rows[i] = done < BLOCK ? interleaved(cx, held, i, lanes) : exchanged(cx, held, i, lanes, done);
    }
    for (int i = 0; i < lanes; i++)
        TN_PUSH(cx, statements,
                tn_assign(cx, square, tn_ramp(cx, tn_int(cx, (int64_t)i * lanes), one, lanes), rows[i]));
    return tn_seq(cx, statements.at, statements.count);
}
