/* Sums of products. */
#include "ops/shapes.h"

#include <string.h>

#include "base/text.h"

/* matmul */

static int batch_rank(tn_node operand) { return (int)tn_max64(tn_rank(operand) - 2, 0); }

static tn_node infer_matmul(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node a = call->at[0], b = call->at[1];
    if (!tn_arg(cx, call, "out_dtype")) tn_require_one_dtype(cx, call);
    tn_require_rank(cx, call, a, 1, TN_MAX_RANK);
    tn_require_rank(cx, call, b, 1, TN_MAX_RANK);
    tn_require_same_extent(graph, call, a, tn_rank(a) - 1, b, batch_rank(b));
    tn_shape shape = tn_shape_from(cx, a->type->at, batch_rank(a));
    tn_broadcast_shape(graph, &shape, b->type->at, batch_rank(b));
    if (tn_rank(a) > 1) tn_add_axis(cx, &shape, tn_dim(a, tn_rank(a) - 2));
    if (tn_rank(b) > 1) tn_add_axis(cx, &shape, tn_dim(b, tn_rank(b) - 1));
    return tn_result_type(cx, tn_out_dtype(cx, call), &shape);
}

static tn_shape batch_index(tn_ctx *cx, tn_node operand, tn_node call, const tn_node *index, int batch) {
    tn_shape at = {0};
    for (int i = batch - batch_rank(operand); i < batch; i++)
        tn_add_axis(cx, &at, tn_broadcast_index(cx, index[i], tn_dim(operand, at.count), tn_dim(call, i)));
    return at;
}

static tn_node matmul_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node a = call->at[0], b = call->at[1], depth = tn_dim(b, batch_rank(b));
    tn_node k = tn_index_var(cx, "k", depth->kind == TN_INT ? depth : tn_dim(a, tn_rank(a) - 1));
    int batch = (int)tn_max64(batch_rank(a), batch_rank(b));
    tn_shape in_a = batch_index(cx, a, call, index, batch), in_b = batch_index(cx, b, call, index, batch);
    if (tn_rank(a) > 1) tn_add_axis(cx, &in_a, index[batch]);
    tn_add_axis(cx, &in_a, k);
    tn_add_axis(cx, &in_b, k);
    if (tn_rank(b) > 1) tn_add_axis(cx, &in_b, index[tn_rank(call) - 1]);
    tn_node left = tn_cast(cx, call->dtype, tn_load(cx, a, in_a.at));
    return tn_reduce(cx, TN_ADD, tn_mul(cx, left, tn_cast(cx, call->dtype, tn_load(cx, b, in_b.at))), &k, 1);
}

/* NumPy's: leading axes broadcast, and a vector is a row on the left and a column on the right. */
const tn_op tn_op_matmul = {
    .signature = "matmul(x1: number tensor, x2: number tensor, out_dtype: str = None)",
    .infer = infer_matmul,
    .element = matmul_at,
};

/* grouped_matmul */

static tn_node infer_grouped_matmul(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node x = call->at[0], weights = call->at[1], groups = call->at[2], zero = tn_int(cx, 0);
    tn_require_rank(cx, call, x, 2, 2);
    tn_require_rank(cx, call, weights, 3, 3);
    tn_require_rank(cx, call, groups, 2, 2);
    tn_require_same_extent(graph, call, x, 1, weights, 1);
    tn_require(graph,
               tn_or(cx, tn_lt(cx, zero, tn_dim(weights, 0)), tn_eq(cx, tn_element_count(cx, groups->type), zero)),
               "grouped_matmul has no matrix to choose");
    tn_shape shape = {{tn_require_same_extent(graph, call, x, 0, groups, 0), tn_dim(groups, 1), tn_dim(weights, 2)}, 3};
    return tn_result_type(cx, x->dtype, &shape);
}

static tn_node grouped_matmul_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node x = call->at[0], weights = call->at[1], k = tn_index_var(cx, "k", tn_dim(weights, 1));
    tn_node group = tn_cast(cx, TN_I64, tn_load(cx, call->at[2], index));
    tn_node exists = tn_and(cx, tn_le(cx, tn_int(cx, 0), group), tn_lt(cx, group, tn_dim(weights, 0)));
    group = tn_check(cx, exists, group, "a group of grouped_matmul is out of range");
    tn_node product =
        tn_mul(cx, tn_load(cx, x, (tn_node[]){index[0], k}), tn_load(cx, weights, (tn_node[]){group, k, index[2]}));
    return tn_reduce(cx, TN_ADD, product, &k, 1);
}

/* Each row of `x` times each of the matrices that its row of `groups` chooses. */
const tn_op tn_op_grouped_matmul = {
    .signature = "grouped_matmul(x: number tensor, weights: number tensor, groups: integer tensor)",
    .infer = infer_grouped_matmul,
    .element = grouped_matmul_at,
};

/* einsum */

/* A label is a letter, or, below TN_MAX_RANK, an axis within "..." counted from its end. */
enum { LABELS = 128 };

typedef struct {
    int at[TN_MAX_RANK], count;
} labels;

typedef struct {
    labels *operands, result;
    int uses[LABELS];
} equation;

static bool is_letter(int c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

static _Noreturn void reject(tn_ctx *cx, tn_node call, const char *problem) {
    tn_fail(cx, "the subscripts \"%s\" of einsum %s", call->at[1]->name, problem);
}

static void add_label(tn_ctx *cx, tn_node call, labels *term, int label) {
    if (term->count == TN_MAX_RANK) reject(cx, call, "name more axes than a tensor may have");
    term->at[term->count++] = label;
}

static void add_ellipsis(tn_ctx *cx, tn_node call, labels *term, int span) {
    while (span-- > 0) add_label(cx, call, term, span);
}

/* The `length` characters of one term, in which "..." stands for `span` axes. */
static labels parse_term(tn_ctx *cx, tn_node call, const char *text, size_t length, int span) {
    labels term = {0};
    bool has_ellipsis = false;
    for (size_t i = 0; i < length; i++) {
        if (is_letter(text[i])) {
            add_label(cx, call, &term, text[i]);
        } else if (!has_ellipsis && strncmp(text + i, "...", 3) == 0) {
            add_ellipsis(cx, call, &term, span);
            has_ellipsis = true;
            i += 2;
        } else if (text[i] != ' ') {
            reject(cx, call, "may hold only letters and one \"...\" in each term");
        }
    }
    return term;
}

static labels parse_result(tn_ctx *cx, tn_node call, const char *text, const int *uses) {
    int span = 0;
    while (span < TN_MAX_RANK && uses[span]) span++;
    labels result = {0};
    if (!*text) {
        add_ellipsis(cx, call, &result, span);
        for (int label = TN_MAX_RANK; label < LABELS; label++)
            if (uses[label] == 1) add_label(cx, call, &result, label);
        return result;
    }
    if (strncmp(text, "->", 2) != 0) reject(cx, call, "must have one term for each operand");
    result = parse_term(cx, call, text + 2, strlen(text + 2), span);
    bool seen[LABELS] = {0};
    TN_EACH (label, result) {
        if (!uses[*label] || seen[*label]) reject(cx, call, "give the result a label that is unknown or repeated");
        seen[*label] = true;
    }
    return result;
}

static equation parse_equation(tn_ctx *cx, tn_node call) {
    tn_node operands = call->at[0];
    const char *text = call->at[1]->name;
    equation parsed = {.operands = TN_NEW(cx, labels, operands->count)};
    for (int p = 0; p < operands->count; p++) {
        if (p && *text++ != ',') reject(cx, call, "must have one term for each operand");
        size_t length = strcspn(text, ",-");
        int rank = tn_rank(operands->at[p]), letters = parse_term(cx, call, text, length, 0).count;
        parsed.operands[p] = parse_term(cx, call, text, length, rank - letters);
        tn_require_rank(cx, call, operands->at[p], parsed.operands[p].count, parsed.operands[p].count);
        TN_EACH (label, parsed.operands[p]) parsed.uses[*label]++;
        text += length;
    }
    parsed.result = parse_result(cx, call, text, parsed.uses);
    return parsed;
}

/* Each label's extent; one of 1 broadcasts. */
static void label_extents(tn_graph *graph, tn_node operands, const equation *parsed, tn_node extents[LABELS]) {
    for (int p = 0; p < operands->count; p++) {
        for (int i = 0; i < parsed->operands[p].count; i++) {
            tn_node *extent = &extents[parsed->operands[p].at[i]];
            tn_shape common = {{*extent}, *extent != NULL};
            tn_broadcast_shape(graph, &common, &operands->at[p]->type->at[i], 1);
            *extent = common.at[0];
        }
    }
}

static tn_node infer_einsum(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_require_one_dtype(cx, call);
    tn_node first = call->at[0]->at[0], extents[LABELS] = {0};
    if (tn_is_bool(first->dtype)) tn_fail(cx, "einsum needs numbers, but got bool");
    equation parsed = parse_equation(cx, call);
    label_extents(graph, call->at[0], &parsed, extents);
    tn_shape shape = {0};
    TN_EACH (label, parsed.result) tn_add_axis(cx, &shape, extents[*label]);
    return tn_result_type(cx, first->dtype, &shape);
}

static tn_node einsum_at(tn_ctx *cx, tn_node call, const tn_node *index) {
    tn_node operands = call->at[0], extents[LABELS] = {0}, indices[LABELS] = {0};
    equation parsed = parse_equation(cx, call);
    label_extents(&(tn_graph){.cx = cx}, operands, &parsed, extents);
    for (int i = 0; i < parsed.result.count; i++) indices[parsed.result.at[i]] = index[i];
    tn_nodes summed = {0};
    tn_node product = tn_number(cx, call->dtype, 1);
    for (int p = 0; p < operands->count; p++) {
        tn_node operand = operands->at[p], at[TN_MAX_RANK];
        for (int i = 0; i < tn_rank(operand); i++) {
            int label = parsed.operands[p].at[i];
            if (!indices[label]) TN_PUSH(cx, summed, indices[label] = tn_index_var(cx, "k", extents[label]));
            at[i] = tn_broadcast_index(cx, indices[label], tn_dim(operand, i), extents[label]);
        }
        product = tn_mul(cx, product, tn_load(cx, operand, at));
    }
    return tn_reduce(cx, TN_ADD, product, summed.at, summed.count);
}

/* Three operands or more are multiplied two at a time, from the left: one nest over all their axes would be far slower.
 */
static tn_node einsum_in_pairs(tn_graph *graph, tn_node call) {
    tn_ctx *cx = graph->cx;
    tn_node operands = call->at[0];
    if (operands->count <= 2) return NULL;
    const char *text = call->at[1]->name, *rest = strchr(strchr(text, ',') + 1, ',');
    equation parsed = parse_equation(cx, call);
    char kept[LABELS] = "...";
    for (int label = TN_MAX_RANK, length = 3; label < LABELS; label++) {
        bool in_pair = is_letter(label) && memchr(text, label, (size_t)(rest - text));
        bool implied = parsed.uses[label] == 1 && !strstr(rest, "->");
        if (in_pair && (implied || strchr(rest, label))) kept[length++] = (char)label;
    }
    tn_node first = tn_string(cx, tn_format(cx, "%.*s->%s", (int)(rest - text), text, kept));
    tn_nodes others = {0};
    TN_PUSH(cx, others, TN_EMIT(graph, einsum, tn_list(cx, operands->at, 2), first));
    for (int p = 2; p < operands->count; p++) TN_PUSH(cx, others, operands->at[p]);
    tn_node second = tn_string(cx, tn_format(cx, "%s%s", kept, rest));
    return TN_EMIT(graph, einsum, tn_list(cx, others.at, others.count), second);
}

const tn_op tn_op_einsum = {
    .signature = "einsum(operands: tensors, subscripts: str)",
    .infer = infer_einsum,
    .element = einsum_at,
    .simplify = einsum_in_pairs,
};
