/* Recovers the operators that exporters spell out in arithmetic.
 *
 *     a = divide(x, 1.41421); b = erf(a); c = add(b, 1); d = multiply(x, c); y = multiply(d, 0.5)
 *  => y = nn.gelu(x)
 *
 * A normalisation is found in steps: RMS normalisation first, which is layer normalisation if its operand was
 * centred; the multiply and the add that follow then join it as gamma and beta. */
#include "graph/simplify.h"

#include <math.h>

#include "graph/simplify_pattern.h"

enum { DATA, AXES, EPSILON };

#define X TN_CAPTURE(DATA)
#define ONE_PLUS(pattern) TN_OP(add, TN_NUMBER(1), pattern)
#define MEAN(pattern) TN_OP(mean, pattern, TN_CAPTURE(AXES), /* keepdims */ TN_NUMBER(1))
#define ROOT_2_OVER_PI (M_2_SQRTPI * M_SQRT1_2)
#define TANH_GELU(...) TN_PRODUCT(0.5, X, ONE_PLUS(TN_OP(tanh, TN_PRODUCT(ROOT_2_OVER_PI, __VA_ARGS__))))

static const struct {
    const tn_op *op;
    const tn_pattern *spelling;
} activations[] = {
    {&tn_op_gelu, TN_PRODUCT(0.5, X, ONE_PLUS(TN_OP(erf, TN_PRODUCT(M_SQRT1_2, X))))},
    {&tn_op_gelu_tanh, TANH_GELU(TN_OP(add, X, TN_PRODUCT(0.044715, TN_POWER(X, 3))))},
    {&tn_op_gelu_tanh, TANH_GELU(X, ONE_PLUS(TN_PRODUCT(0.044715, TN_POWER(X, 2))))},
    {&tn_op_silu, TN_PRODUCT(1, X, TN_OP(sigmoid, X))},
};

static const tn_pattern *const rms_norm =
    TN_PRODUCT(1, X, TN_POWER(TN_OP(add, MEAN(TN_PRODUCT(1, TN_POWER(X, 2))), TN_CAPTURE(EPSILON)), -0.5));
static const tn_pattern *const centred = TN_OP(subtract, X, MEAN(X));

/* A constant of one element may still add axes, so the types are compared. */
static bool spells(const tn_graph_rewriter *rewriter, const tn_pattern *pattern, tn_node call, tn_captures *found) {
    return tn_match(rewriter, pattern, call, found) && found->at[DATA]->type == call->type;
}

static tn_node recover_activation(tn_graph_rewriter *rewriter, tn_node call) {
    for (int i = 0; i < TN_COUNT(activations); i++) {
        tn_captures found = {0};
        if (spells(rewriter, activations[i].spelling, call, &found))
            return tn_emit(&rewriter->graph, activations[i].op, &found.at[DATA], 1);
    }
    return NULL;
}

static tn_node recover_norm(tn_graph_rewriter *rewriter, tn_node call) {
    tn_graph *graph = &rewriter->graph;
    tn_captures found = {0};
    if (!spells(rewriter, rms_norm, call, &found)) return NULL;
    tn_node x = found.at[DATA], axes = found.at[AXES], epsilon = tn_literal_of(graph->cx, found.at[EPSILON]);
    if (!epsilon) return NULL;
    epsilon = tn_float(graph->cx, epsilon->imm.f);
    tn_node source = tn_user_count(rewriter, x) == 2 ? tn_definition(graph, x) : NULL; /* the square and the product */
    tn_captures inner = {.at[AXES] = axes};
    if (source && spells(rewriter, centred, source, &inner))
        return TN_EMIT(graph, layer_norm, inner.at[DATA], NULL, NULL, axes, epsilon);
    return TN_EMIT(graph, rms_norm, x, NULL, axes, epsilon);
}

/* Whether `parameter` varies only along the normalised axes, which must be the last ones. */
static bool fits_norm(tn_ctx *cx, tn_node norm, tn_node parameter) {
    tn_node axes = tn_arg(cx, norm, "axes");
    int rank = tn_rank(norm), skipped = rank - tn_rank(parameter);
    if (tn_rank(parameter) > axes->count || tn_axis_set(cx, axes, rank) != (1U << rank) - (1U << (rank - axes->count)))
        return false;
    for (int i = 0; i < tn_rank(parameter); i++)
        if (!tn_is_int(tn_dim(parameter, i), 1) && tn_dim(parameter, i) != tn_dim(norm, skipped + i)) return false;
    return true;
}

static tn_node join_norm(tn_graph_rewriter *rewriter, tn_node call) {
    enum { GAMMA = 1, BETA = 2 };
    bool scales = tn_op_of(call) == &tn_op_multiply;
    if (!scales && tn_op_of(call) != &tn_op_add) return NULL;
    for (int side = 0; side < 2; side++) {
        tn_node norm = tn_sole_definition(rewriter, call->at[side]), parameter = call->at[1 - side];
        if (!norm || parameter == call->at[side]) continue;
        bool is_open =
            tn_op_of(norm) == &tn_op_layer_norm ? !norm->at[BETA] : tn_op_of(norm) == &tn_op_rms_norm && scales;
        if (is_open && !(scales && norm->at[GAMMA]) && fits_norm(rewriter->graph.cx, norm, parameter))
            return tn_emit_with_arg(&rewriter->graph, call->at[side], scales ? GAMMA : BETA, parameter);
    }
    return NULL;
}

static bool is_absent_or_all(tn_node parameter, double value) {
    if (parameter && parameter->kind != TN_CONSTANT) return false;
    for (int64_t i = 0; parameter && i < tn_static_count(parameter->type); i++)
        if (tn_scalar_read(parameter->dtype, parameter->imm.p, i).f != value) return false;
    return true;
}

/* Exporters make each group a channel, normalise that, and restore the shape. */
static tn_node recover_group_norm(tn_graph_rewriter *rewriter, tn_node call) {
    tn_graph *graph = &rewriter->graph;
    tn_ctx *cx = graph->cx;
    tn_node norm = tn_op_of(call) == &tn_op_reshape ? tn_sole_definition(rewriter, call->at[0]) : NULL;
    tn_node grouping =
        norm && tn_op_of(norm) == &tn_op_instance_norm ? tn_defined_by(graph, norm->at[0], &tn_op_reshape) : NULL;
    if (!grouping || grouping->at[0]->type != call->type || tn_rank(call) < 2 || tn_dim(norm, 0) != tn_dim(call, 0))
        return NULL;
    tn_node groups = tn_dim(norm, 1),
            whole_channels = tn_eq(cx, tn_floor_mod(cx, tn_dim(call, 1), groups), tn_int(cx, 0));
    if (groups->kind != TN_INT || !groups->imm.i || !tn_prove(cx, whole_channels)) return NULL;
    if (!is_absent_or_all(norm->at[1], 1) || !is_absent_or_all(norm->at[2], 0)) return NULL;
    return TN_EMIT(graph, group_norm, grouping->at[0], NULL, NULL, groups, tn_arg(cx, norm, "epsilon"));
}

static tn_node recover(tn_graph_rewriter *rewriter, tn_node call) {
    tn_node whole = recover_activation(rewriter, call);
    if (!whole) whole = recover_norm(rewriter, call);
    if (!whole) whole = recover_group_norm(rewriter, call);
    return whole ? whole : join_norm(rewriter, call);
}

tn_node tn_recover_composites(tn_ctx *cx, tn_node module) { return tn_rewrite_graphs(cx, module, recover); }
