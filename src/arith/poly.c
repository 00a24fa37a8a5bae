#include "arith/poly.h"

enum { MAX_PRODUCT_TERMS = 256 };

static const tn_poly spoiled = {.spoiled = true};

/* Such constants, like the INT64_MAX that ends a slice, stay atoms so that sums of coefficients do not wrap. */
static bool is_huge(int64_t value) { return value > INT64_MAX / 4 || value < INT64_MIN / 4; }

tn_poly tn_poly_term(tn_ctx *cx, tn_term term) {
    if (is_huge(term.coefficient)) return spoiled;
    tn_term *copy = TN_SCRATCH(cx, tn_term, 1);
    *copy = term;
    return (tn_poly){.at = copy, .count = term.coefficient != 0};
}

tn_poly tn_poly_constant(tn_ctx *cx, int64_t value) { return tn_poly_term(cx, (tn_term){.coefficient = value}); }

static int compare_atoms(const tn_term *a, const tn_term *b) {
    for (int i = 0; i < a->degree && i < b->degree; i++)
        if (a->atoms[i] != b->atoms[i]) return a->atoms[i]->id < b->atoms[i]->id ? -1 : 1;
    return a->degree - b->degree;
}

static tn_poly add_scaled(tn_ctx *cx, tn_poly a, tn_poly b, int sign) {
    if (a.spoiled || b.spoiled) return spoiled;
    if (!b.count) return a;
    tn_term *sum = TN_SCRATCH(cx, tn_term, (size_t)(a.count + b.count));
    int count = 0;
    for (int i = 0, j = 0; i < a.count || j < b.count;) {
        int order = i == a.count ? 1 : j == b.count ? -1 : compare_atoms(&a.at[i], &b.at[j]);
        sum[count] = order <= 0 ? a.at[i] : b.at[j];
        sum[count].coefficient = order <= 0 ? a.at[i++].coefficient : 0;
        if (order >= 0) sum[count].coefficient += sign * b.at[j++].coefficient;
        if (is_huge(sum[count].coefficient)) return spoiled;
        count += sum[count].coefficient != 0;
    }
    return (tn_poly){.at = sum, .count = count};
}

tn_poly tn_poly_add(tn_ctx *cx, tn_poly a, tn_poly b) { return add_scaled(cx, a, b, 1); }
tn_poly tn_poly_sub(tn_ctx *cx, tn_poly a, tn_poly b) { return add_scaled(cx, a, b, -1); }
tn_poly tn_poly_offset(tn_ctx *cx, tn_poly p, int64_t amount) {
    return tn_poly_add(cx, p, tn_poly_constant(cx, amount));
}

static bool multiply_terms(const tn_term *a, const tn_term *b, tn_term *product) {
    product->degree = a->degree + b->degree;
    if (product->degree > TN_MAX_DEGREE) return false;
    for (int i = 0, j = 0; i + j < product->degree;) {
        bool from_a = j == b->degree || (i < a->degree && a->atoms[i]->id > b->atoms[j]->id);
        tn_node *next = &product->atoms[i + j];
        *next = from_a ? a->atoms[i++] : b->atoms[j++];
    }
    return !__builtin_mul_overflow(a->coefficient, b->coefficient, &product->coefficient) &&
           !is_huge(product->coefficient);
}

tn_poly tn_poly_mul(tn_ctx *cx, tn_poly a, tn_poly b) {
    if (a.spoiled || b.spoiled || a.count * b.count > MAX_PRODUCT_TERMS) return spoiled;
    tn_poly sum = {0};
    TN_EACH (factor, b) {
        tn_term *row = TN_SCRATCH(cx, tn_term, (size_t)a.count); /* multiplying by one term keeps the order */
        for (int i = 0; i < a.count; i++)
            if (!multiply_terms(&a.at[i], factor, &row[i])) return spoiled;
        sum = tn_poly_add(cx, (tn_poly){.at = row, .count = a.count}, sum);
    }
    return sum;
}

static bool divide_terms(const tn_term *a, const tn_term *b, tn_term *quotient) {
    if (a->coefficient % b->coefficient != 0) return false;
    *quotient = (tn_term){.coefficient = a->coefficient / b->coefficient};
    int matched = 0;
    for (int i = 0; i < a->degree; i++) {
        if (matched < b->degree && a->atoms[i] == b->atoms[matched])
            matched++;
        else
            quotient->atoms[quotient->degree++] = a->atoms[i];
    }
    return matched == b->degree;
}

tn_division tn_poly_divide(tn_ctx *cx, tn_poly p, tn_poly divisor) {
    tn_division result = {.remainder = p};
    if (!divisor.count) return result;
    /* Taking out a multiple of the divisor changes only lower terms, so one pass from the top is enough. */
    for (int settled = 0; settled < result.remainder.count;) {
        tn_term factor;
        const tn_term *term = &result.remainder.at[result.remainder.count - 1 - settled];
        if (!divide_terms(term, &divisor.at[divisor.count - 1], &factor)) {
            settled++;
            continue;
        }
        tn_poly step = tn_poly_term(cx, factor);
        result.quotient = tn_poly_add(cx, result.quotient, step);
        result.remainder = tn_poly_sub(cx, result.remainder, tn_poly_mul(cx, divisor, step));
    }
    return result.quotient.spoiled || result.remainder.spoiled ? (tn_division){.remainder = p} : result;
}

static tn_poly atom(tn_ctx *cx, tn_node node) { return tn_poly_term(cx, (tn_term){1, 1, {node}}); }

tn_poly tn_poly_of(tn_ctx *cx, tn_node node) {
    if (node->kind == TN_INT && !is_huge(node->imm.i)) return tn_poly_constant(cx, node->imm.i);
    if (node->kind != TN_ADD && node->kind != TN_SUB && node->kind != TN_MUL) return atom(cx, node);
    tn_poly a = tn_poly_of(cx, node->at[0]), b = tn_poly_of(cx, node->at[1]);
    tn_poly result = node->kind == TN_MUL ? tn_poly_mul(cx, a, b) : add_scaled(cx, a, b, node->kind == TN_ADD ? 1 : -1);
    return result.spoiled ? atom(cx, node) : result;
}

static tn_node add_term(tn_ctx *cx, tn_node sum, const tn_term *term) {
    bool subtracts = sum && term->coefficient < 0;
    tn_node product = tn_int(cx, 1);
    for (int i = term->degree - 1; i >= 0; i--) product = tn_mul(cx, product, term->atoms[i]);
    product = tn_mul(cx, product, tn_int(cx, subtracts ? -term->coefficient : term->coefficient));
    return !sum ? product : tn_binary(cx, subtracts ? TN_SUB : TN_ADD, sum, product);
}

/* Older variables come first, which puts the outer loops' share of an index where it can be hoisted. The constant
 * comes last, unless it saves starting with a negative term. */
tn_node tn_poly_node(tn_ctx *cx, tn_poly p) {
    TN_ASSERT(cx, !p.spoiled);
    tn_node sum = NULL;
    TN_EACH (term, p)
        if (term->degree && term->coefficient > 0) sum = add_term(cx, sum, term);
    bool constant_leads = !sum && tn_poly_constant_term(p) > 0;
    if (constant_leads) sum = add_term(cx, sum, &p.at[0]);
    TN_EACH (term, p)
        if (term->degree && term->coefficient < 0) sum = add_term(cx, sum, term);
    if (!constant_leads && tn_poly_constant_term(p)) sum = add_term(cx, sum, &p.at[0]);
    return sum ? sum : tn_int(cx, 0);
}
