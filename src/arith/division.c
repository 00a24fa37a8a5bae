/* Floor division and remainder: the rules that undo the index arithmetic of reshapes and split loops. */
#include "arith/poly.h"

#include <stdlib.h>

static bool is_zero(tn_poly p) { return !p.spoiled && !p.count; }

static bool lies_below(tn_ctx *cx, tn_poly value, tn_poly limit) {
    return is_zero(value) || (tn_poly_nonnegative(cx, value) &&
                              tn_poly_nonnegative(cx, tn_poly_offset(cx, tn_poly_sub(cx, limit, value), -1)));
}

/* Like tn_poly_divide, but a constant is also split, so that the remainder keeps its least non-negative part. */
static tn_division take_multiples(tn_ctx *cx, tn_poly p, tn_poly divisor) {
    tn_division split = tn_poly_divide(cx, p, divisor);
    int64_t d = tn_poly_constant_term(divisor), c = tn_poly_constant_term(split.remainder);
    if (!tn_poly_is_constant(divisor) || d < 1) return split;
    int64_t whole = c / d - (c % d < 0);
    return (tn_division){tn_poly_offset(cx, split.quotient, whole), tn_poly_offset(cx, split.remainder, -whole * d)};
}

static tn_term common_factor(const tn_term *a, const tn_term *b) {
    tn_term factor = {.coefficient = llabs(a->coefficient)};
    for (int64_t other = llabs(b->coefficient); other;) {
        int64_t rest = factor.coefficient % other;
        factor.coefficient = other;
        other = rest;
    }
    for (int i = 0, j = 0; i < a->degree && j < b->degree;) {
        tn_node x = a->atoms[i], y = b->atoms[j];
        if (x == y) factor.atoms[factor.degree++] = x;
        i += x->id >= y->id;
        j += x->id <= y->id;
    }
    return factor;
}

/* (g*a + b) // (g*d) = a // d, with remainder g * (a % d) + b, when 0 <= b < g. */
static bool cancel_factor(tn_ctx *cx, tn_poly p, tn_poly divisor, tn_division *result) {
    for (int i = p.count - 1; i >= 0; i--) {
        tn_term factor = p.at[i];
        TN_EACH (term, divisor) factor = common_factor(&factor, term);
        if (!p.at[i].degree || (factor.coefficient == 1 && !factor.degree)) continue;
        tn_poly g = tn_poly_term(cx, factor);
        tn_division split = take_multiples(cx, p, g);
        if (!lies_below(cx, split.remainder, g)) continue;
        *result = tn_poly_floor_divide(cx, split.quotient, tn_poly_divide(cx, divisor, g).quotient);
        result->remainder = tn_poly_add(cx, tn_poly_mul(cx, result->remainder, g), split.remainder);
        return true;
    }
    return false;
}

static tn_node lone_atom(tn_poly p, tn_kind kind) {
    if (p.count != 1 + (tn_poly_constant_term(p) != 0) || tn_poly_is_constant(p)) return NULL;
    const tn_term *top = &p.at[p.count - 1];
    return top->coefficient == 1 && top->degree == 1 && top->atoms[0]->kind == kind ? top->atoms[0] : NULL;
}

static tn_poly plain(tn_ctx *cx, tn_kind kind, tn_poly p, tn_poly divisor) {
    if (p.spoiled || divisor.spoiled) return (tn_poly){.spoiled = true};
    return tn_poly_of(cx, tn_binary(cx, kind, tn_poly_node(cx, p), tn_poly_node(cx, divisor)));
}

/* For a positive divisor, none of whose multiples is among the terms. */
static tn_division divide_rest(tn_ctx *cx, tn_poly p, tn_poly divisor) {
    if (lies_below(cx, p, divisor)) return (tn_division){.remainder = p};
    tn_poly raised = tn_poly_add(cx, p, divisor), lowered = tn_poly_sub(cx, p, divisor);
    if (lies_below(cx, raised, divisor)) return (tn_division){tn_poly_constant(cx, -1), raised};
    if (lies_below(cx, lowered, divisor)) return (tn_division){tn_poly_constant(cx, 1), lowered};
    tn_division result;
    if (cancel_factor(cx, p, divisor, &result)) return result;

    tn_node inner = p.count == 1 ? lone_atom(p, TN_FLOOR_MOD) : NULL;
    if (inner && tn_bounds(cx, inner->at[1]).low >= 0) { /* x % (c*d) is (x // d % c) * d + x % d */
        tn_division ratio = tn_poly_divide(cx, tn_poly_of(cx, inner->at[1]), divisor);
        if (is_zero(ratio.remainder)) {
            result = tn_poly_floor_divide(cx, tn_poly_of(cx, inner->at[0]), divisor);
            result.quotient = tn_poly_floor_divide(cx, result.quotient, ratio.quotient).remainder;
            return result;
        }
    }
    result.remainder = plain(cx, TN_FLOOR_MOD, p, divisor);
    inner = lone_atom(p, TN_FLOOR_DIV);
    if (inner && tn_bounds(cx, inner->at[1]).low >= 0) { /* (x // c + k) // d is (x + k*c) // (c*d) */
        tn_poly c = tn_poly_of(cx, inner->at[1]), k = tn_poly_constant(cx, tn_poly_constant_term(p));
        tn_poly x = tn_poly_add(cx, tn_poly_of(cx, inner->at[0]), tn_poly_mul(cx, k, c));
        result.quotient = tn_poly_floor_divide(cx, x, tn_poly_mul(cx, c, divisor)).quotient;
    } else {
        result.quotient = plain(cx, TN_FLOOR_DIV, p, divisor);
    }
    return result;
}

tn_division tn_poly_floor_divide(tn_ctx *cx, tn_poly p, tn_poly divisor) {
    if (!p.spoiled && divisor.count && tn_poly_bounds(cx, divisor).low >= 0) {
        tn_division split = take_multiples(cx, p, divisor);
        /* Dividing by a sum may bring in new terms, which is worth it only if that settles the matter. */
        if (divisor.count > 1 && !lies_below(cx, split.remainder, divisor)) split = (tn_division){.remainder = p};
        tn_division rest = divide_rest(cx, split.remainder, divisor);
        return (tn_division){tn_poly_add(cx, split.quotient, rest.quotient), rest.remainder};
    }
    return (tn_division){plain(cx, TN_FLOOR_DIV, p, divisor), plain(cx, TN_FLOOR_MOD, p, divisor)};
}

static int count_divisions(tn_poly p) {
    int count = 0;
    TN_EACH (term, p)
        for (int i = 0; i < term->degree; i++)
            count += term->atoms[i]->kind == TN_FLOOR_DIV || term->atoms[i]->kind == TN_FLOOR_MOD;
    return count;
}

/* `p` with x - x // d * d for one remainder x % d, if that cancels a quotient; otherwise spoiled. */
static tn_poly expand_remainder(tn_ctx *cx, tn_poly p, tn_node remainder) {
    tn_poly x = tn_poly_of(cx, remainder->at[0]), d = tn_poly_of(cx, remainder->at[1]);
    tn_poly multiple = tn_poly_mul(cx, tn_poly_floor_divide(cx, x, d).quotient, d);
    tn_division line = tn_poly_divide(cx, p, tn_poly_of(cx, remainder));
    tn_poly rest = tn_poly_sub(cx, line.remainder, tn_poly_mul(cx, line.quotient, multiple));
    if (rest.count >= line.remainder.count) return (tn_poly){.spoiled = true};
    return tn_poly_add(cx, rest, tn_poly_mul(cx, line.quotient, x));
}

tn_poly tn_poly_recombine(tn_ctx *cx, tn_poly p) {
    int divisions = count_divisions(p);
    for (int t = 0; divisions > 1 && t < p.count; t++) {
        for (int i = 0; i < p.at[t].degree; i++) {
            if (p.at[t].atoms[i]->kind != TN_FLOOR_MOD) continue;
            tn_poly expanded = expand_remainder(cx, p, p.at[t].atoms[i]);
            if (!expanded.spoiled && count_divisions(expanded) < divisions) return tn_poly_recombine(cx, expanded);
        }
    }
    return p;
}
