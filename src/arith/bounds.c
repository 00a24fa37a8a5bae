/* Constant bounds by interval arithmetic, and symbolic ones by eliminating atoms. */
#include "arith/poly.h"

enum { MAX_BOUND_DEPTH = 12, PROOF_STEPS = 200 };

static const tn_interval unbounded = {INT64_MIN, INT64_MAX};

/* Products of two of these are exact, and any with a nonzero factor stays beyond int64. */
typedef __int128 wide;
static wide low_of(tn_interval a) { return a.low == INT64_MIN ? (wide)INT64_MIN - 2 : a.low; }
static wide high_of(tn_interval a) { return a.high == INT64_MAX ? (wide)INT64_MAX + 2 : a.high; }
static int64_t narrow(wide value) {
    return value < INT64_MIN ? INT64_MIN : value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

static tn_interval add(tn_interval a, tn_interval b) {
    return (tn_interval){a.low == INT64_MIN || b.low == INT64_MIN ? INT64_MIN : narrow((wide)a.low + b.low),
                         a.high == INT64_MAX || b.high == INT64_MAX ? INT64_MAX : narrow((wide)a.high + b.high)};
}

static tn_interval multiply(tn_interval a, tn_interval b) {
    wide corners[] = {low_of(a) * low_of(b), low_of(a) * high_of(b), high_of(a) * low_of(b), high_of(a) * high_of(b)};
    tn_interval result = {INT64_MAX, INT64_MIN};
    for (int i = 0; i < 4; i++)
        result = (tn_interval){tn_min64(result.low, narrow(corners[i])), tn_max64(result.high, narrow(corners[i]))};
    return result;
}

static int64_t floor_divide(int64_t a, int64_t b) { return a / b - (a % b < 0); }

static tn_interval divide(tn_interval a, tn_interval b) {
    if (b.low < 0 || b.high < 1) return unbounded;
    b.low = tn_max64(b.low, 1);
    return (tn_interval){a.low == INT64_MIN ? INT64_MIN : floor_divide(a.low, a.low < 0 ? b.low : b.high),
                         a.high == INT64_MAX ? INT64_MAX : floor_divide(a.high, a.high < 0 ? b.high : b.low)};
}

static tn_interval type_bounds(tn_dtype type) {
    if (tn_is_float(type) || type.bits == 64) return unbounded;
    return (tn_interval){tn_scalar_identity(TN_MAX, type).i, tn_scalar_identity(TN_MIN, type).i};
}

static tn_interval below(tn_interval extent) {
    return (tn_interval){0, extent.high == INT64_MAX ? INT64_MAX : tn_max64(extent.high, 1) - 1};
}

static tn_interval hull(tn_interval a, tn_interval b) {
    return (tn_interval){tn_min64(a.low, b.low), tn_max64(a.high, b.high)};
}

static tn_interval bounds(tn_ctx *cx, tn_node e, int depth) {
    bool fits_int64 = !tn_is_float(e->dtype) && (e->dtype.bits < 64 || tn_is_signed(e->dtype));
    if (!fits_int64 || depth > MAX_BOUND_DEPTH) return type_bounds(e->dtype);
    if (e->kind == TN_INT) return (tn_interval){e->imm.i, e->imm.i};
    if (e->kind == TN_VAR && e->extent) return below(bounds(cx, e->extent, depth + 1));
    if (!tn_dtype_equal(e->dtype, TN_I64)) return type_bounds(e->dtype);
    switch (e->kind) {
    case TN_CAST: return bounds(cx, e->at[0], depth + 1);
    case TN_CHECK: return hull(bounds(cx, tn_value_of(e), depth + 1), (tn_interval){0, 0});
    case TN_SELECT:
    case TN_IF_THEN_ELSE: return hull(bounds(cx, tn_then(e), depth + 1), bounds(cx, tn_else(e), depth + 1));
    default: break;
    }
    if (e->kind < TN_ADD || e->kind > TN_MAX) return unbounded;
    bool continues_sum = e->kind == TN_ADD || e->kind == TN_SUB;
    tn_interval a = bounds(cx, e->at[0], depth + !continues_sum), b = bounds(cx, e->at[1], depth + 1);
    switch (e->kind) {
    case TN_ADD: return add(a, b);
    case TN_SUB: return add(a, multiply(b, (tn_interval){-1, -1}));
    case TN_MUL: return multiply(a, b);
    case TN_FLOOR_DIV: return divide(a, b);
    case TN_FLOOR_MOD: return b.low >= 0 ? below(b) : unbounded;
    case TN_MIN: return (tn_interval){tn_min64(a.low, b.low), tn_min64(a.high, b.high)};
    case TN_MAX: return (tn_interval){tn_max64(a.low, b.low), tn_max64(a.high, b.high)};
    default: return unbounded;
    }
}

tn_interval tn_bounds(tn_ctx *cx, tn_node expr) { return bounds(cx, expr, 0); }

tn_interval tn_poly_bounds(tn_ctx *cx, tn_poly p) {
    tn_interval sum = p.spoiled ? unbounded : (tn_interval){0, 0};
    TN_EACH (term, p) {
        tn_interval product = {term->coefficient, term->coefficient};
        for (int i = 0; i < term->degree; i++) product = multiply(product, tn_bounds(cx, term->atoms[i]));
        sum = add(sum, product);
    }
    return sum;
}

typedef struct {
    tn_ctx *cx;
    int steps_left;
} proof;

static bool nonnegative(proof *state, tn_poly p);

/* Whether slope * value + rest >= 0, given as the quotient and remainder of `line`. */
static bool holds_at(proof *state, tn_division line, tn_poly value) {
    return nonnegative(state, tn_poly_add(state->cx, tn_poly_mul(state->cx, line.quotient, value), line.remainder));
}

/* Scales the line by the divisor d, and uses x - d < d * (x // d) <= x. */
static bool holds_for_quotient(proof *state, tn_division line, tn_node quotient, bool rising) {
    tn_ctx *cx = state->cx;
    if (tn_bounds(cx, quotient->at[1]).low < 0) return false;
    tn_poly x = tn_poly_of(cx, quotient->at[0]), d = tn_poly_of(cx, quotient->at[1]), slack = tn_poly_offset(cx, d, -1);
    line.remainder = tn_poly_add(cx, tn_poly_mul(cx, line.remainder, d), slack);
    return holds_at(state, line, rising ? tn_poly_sub(cx, x, slack) : x);
}

/* A line that rises with the atom is least at the atom's lower bound, and one that falls at its upper bound. */
static bool holds_for_atom(proof *state, tn_division line, tn_node atom, bool rising) {
    tn_ctx *cx = state->cx;
    tn_node limit = atom->kind == TN_VAR ? atom->extent : NULL;
    if (atom->kind == TN_FLOOR_MOD && tn_bounds(cx, atom->at[1]).low >= 0) limit = atom->at[1];
    if (limit && !rising) return holds_at(state, line, tn_poly_offset(cx, tn_poly_of(cx, tn_simplify(cx, limit)), -1));
    if (atom->kind == TN_FLOOR_DIV && holds_for_quotient(state, line, atom, rising)) return true;
    if (atom->kind == TN_MIN || atom->kind == TN_MAX) {
        bool needs_both = rising == (atom->kind == TN_MIN), first = holds_at(state, line, tn_poly_of(cx, atom->at[0]));
        return first != needs_both ? first : holds_at(state, line, tn_poly_of(cx, atom->at[1]));
    }
    tn_interval range = tn_bounds(cx, atom);
    return holds_at(state, line, tn_poly_constant(cx, rising ? range.low : range.high));
}

/* Replaces the youngest atom by its worst case. That holds only older ones, so the search ends. */
static bool nonnegative(proof *state, tn_poly p) {
    tn_ctx *cx = state->cx;
    if (p.spoiled || state->steps_left-- <= 0) return false;
    tn_interval range = tn_poly_bounds(cx, p);
    if (range.low >= 0 || range.high < 0) return range.low >= 0;
    const tn_term *top = &p.at[p.count - 1];
    tn_node atom = top->atoms[0];
    if (top->degree > 1 && top->atoms[1] == atom) return false;
    tn_division line = tn_poly_divide(cx, p, tn_poly_of(cx, atom));
    if (nonnegative(state, line.quotient)) return holds_for_atom(state, line, atom, true);
    return nonnegative(state, tn_poly_sub(cx, (tn_poly){0}, line.quotient)) && holds_for_atom(state, line, atom, false);
}

bool tn_poly_nonnegative(tn_ctx *cx, tn_poly p) { return nonnegative(&(proof){cx, PROOF_STEPS}, p); }
