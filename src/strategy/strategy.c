/* Hands each nest of a function to the first generator that takes it, and puts the results back in a function. */
#include "strategy/strategy.h"

#include "base/text.h"
#include "strategy/chain.h"

static tn_node generate_map_with_tables(tn_generator *g, tn_nest nest) {
    tn_ctx *cx = g->cx;
    tn_nests tables = tn_tabulate_lane_terms(cx, &nest);
    tn_nest parts;
    if (tn_split_reduction(g, &nest, &parts)) TN_PUSH(cx, tables, parts);
    tn_nodes code = {0};
    TN_EACH (table, tables) {
        TN_PUSH(cx, code, tn_alloc_buffer(cx, table->buffer, TN_GLOBAL));
        TN_PUSH(cx, code, tn_generate_map(g, *table, TN_THREADED));
    }
    TN_PUSH(cx, code, tn_generate_map(g, nest, TN_THREADED));
    return tn_seq(cx, code.at, code.count);
}

static tn_node generate_piece(tn_generator *g, tn_nest nest) {
    if (tn_is_int(tn_point_count(g->cx, nest.axes), 0)) return NULL;
    tn_node code = tn_generate_winograd(g, nest);
    if (!code) code = tn_generate_narrow_groups(g, nest = tn_normalise(g->cx, nest));
    if (!code) code = tn_generate_contraction(g, nest);
    if (!code) code = tn_generate_rows(g, nest);
    return tn_simplify(g->cx, code ? code : generate_map_with_tables(g, nest));
}

tn_node tn_generate(tn_generator *g, tn_nest nest) {
    tn_nests pieces = tn_cut_at_conditions(g->cx, nest);
    tn_nodes code = {0};
    TN_EACH (piece, pieces) TN_PUSH(g->cx, code, generate_piece(g, *piece));
    return tn_hoist_size_arithmetic(g->cx, tn_seq(g->cx, code.at, code.count));
}

static tn_node generate_each(tn_generator *g, tn_nodes stored, const tn_nest *nests, int count) {
    tn_nodes code = {0};
    TN_EACH (buffer, stored) TN_PUSH(g->cx, code, tn_alloc_buffer(g->cx, *buffer, TN_GLOBAL));
    for (int i = 0; i < count; i++) TN_PUSH(g->cx, code, tn_generate(g, nests[i]));
    return tn_seq(g->cx, code.at, code.count);
}

/* With no temporary stored where a generator can do without, and otherwise one nest after another. */
static tn_node generate_function(tn_generator *g, tn_node func, const tn_summary *summary) {
    tn_ctx *cx = g->cx;
    int chained;
    tn_node chain = tn_generate_chain(g, summary, &chained);
    if (chain)
        return TN_SEQ_OF(cx, tn_simplify(cx, chain),
                         generate_each(g, (tn_nodes){0}, summary->nests.at + chained, summary->nests.count - chained));
    tn_nests whole = summary->stored.count ? tn_substituted_nests(cx, func, summary) : (tn_nests){0};
    tn_node applies = tn_bool(cx, false);
    tn_node together = whole.count ? tn_generate_attention(g, tn_normalise(cx, whole.at[0]), &applies) : NULL;
    if (together)
        together = TN_SEQ_OF(cx, tn_hoist_size_arithmetic(cx, tn_simplify(cx, together)),
                             generate_each(g, (tn_nodes){0}, whole.at + 1, whole.count - 1));
    if (tn_is_int(applies, 1)) return together;
    tn_node apart = generate_each(g, summary->stored, summary->nests.at, summary->nests.count);
    return together ? tn_if(cx, applies, together, apart) : apart;
}

static tn_generator start_generator(tn_ctx *cx, const tn_summary *summary, const bool *constant,
                                    const tn_target *target) {
    tn_generator g = {.target = target, .cx = cx};
    for (int i = 0; i < summary->flat.count; i++)
        if (constant[i]) TN_PUSH(cx, g.constants, summary->flat.at[i]);
    return g;
}

typedef struct {
    tn_nodes params, statements;
} function_parts;

static void take_param(tn_ctx *cx, function_parts *parts, tn_node param, tn_node flat) {
    TN_PUSH(cx, parts->params, param);
    if (flat != param) TN_PUSH(cx, parts->statements, tn_view(cx, flat, param, tn_int(cx, 0)));
}

static tn_node finish_function(tn_ctx *cx, const char *name, function_parts *parts, tn_node attrs, tn_node code) {
    TN_PUSH(cx, parts->statements, code);
    return tn_tensor_func(cx, name, tn_list(cx, parts->params.at, parts->params.count), attrs,
                          tn_seq(cx, parts->statements.at, parts->statements.count));
}

static tn_operand packed_operand(tn_generator *g, tn_node func, const tn_summary *summary, tn_packing pack) {
    tn_ctx *cx = g->cx;
    tn_operand operand = {0};
    function_parts parts = {0};
    for (int i = 0; i < summary->flat.count; i++) {
        if (!tn_contains(cx, pack.code, summary->flat.at[i])) continue;
        TN_PUSH(cx, operand.sources, i);
        take_param(cx, &parts, tn_func_params(func)->at[i], summary->flat.at[i]);
    }
    take_param(cx, &parts, pack.buffer, pack.buffer);

    operand.packer = finish_function(cx, tn_format(cx, "pack_%s", func->name), &parts, tn_list(cx, NULL, 0), pack.code);
    return operand;
}

static void pass_through(tn_ctx *cx, tn_plan *plan, int position) {
    tn_operand operand = {0};
    TN_PUSH(cx, operand.sources, position);
    TN_PUSH(cx, plan->operands, operand);
}

tn_plan tn_schedule(tn_ctx *cx, tn_node func, const bool *constant, const tn_target *target) {
    tn_plan plan = {.func = func};
    tn_node params = tn_func_params(func);
    int result = params->count - 1;
    tn_summary summary;
    if (!tn_summarise(cx, func, &summary)) {
        for (int i = 0; i < result; i++) pass_through(cx, &plan, i);
        return plan;
    }
    tn_generator g = start_generator(cx, &summary, constant, target);
    tn_node code = generate_function(&g, func, &summary), flops = tn_int(cx, 0), bytes = flops;
    TN_EACH (nest, summary.nests) {

        flops = tn_add(cx, flops, tn_nest_flops(cx, *nest));
        bytes = tn_add(cx, bytes, tn_nest_bytes(cx, *nest));
    }
    function_parts parts = {0};
    for (int i = 0; i < result; i++) {
        if (constant[i] && !tn_contains(cx, code, summary.flat.at[i])) continue;
        pass_through(cx, &plan, i);
        take_param(cx, &parts, params->at[i], summary.flat.at[i]);
    }
    TN_EACH (pack, g.packs) {
        TN_PUSH(cx, plan.operands, packed_operand(&g, func, &summary, *pack));
        take_param(cx, &parts, pack->buffer, pack->buffer);
    }
    take_param(cx, &parts, params->at[result], summary.flat.at[result]);
    tn_node attrs =
        TN_LIST_OF(cx, tn_attr(cx, "flops", tn_simplify(cx, flops)), tn_attr(cx, "bytes", tn_simplify(cx, bytes)));
    plan.func = finish_function(cx, func->name, &parts, attrs, code);
    return plan;
}

bool tn_runs_depth_first(tn_ctx *cx, tn_node func, const bool *constant, const tn_target *target) {
    tn_summary summary;
    if (!tn_summarise(cx, func, &summary)) return false;
    tn_generator g = start_generator(cx, &summary, constant, target);
    return tn_match_chain(&g, &summary, &(tn_chain){0});
}

void tn_preferred_layout(tn_ctx *cx, tn_node func, const bool *constant, bool returned, int *order) {
    tn_node params = tn_func_params(func);
    int rank = tn_rank(params->at[params->count - 1]);
    for (int i = 0; i < rank; i++) order[i] = i;
    tn_summary summary;
    if (!tn_summarise(cx, func, &summary) || !summary.nests.count) return;
    tn_generator g = start_generator(cx, &summary, constant, NULL);
    tn_nests whole = summary.stored.count ? tn_substituted_nests(cx, func, &summary) : summary.nests;
    if (whole.count != 1 || whole.at[0].axes.count != rank) return;
    tn_node guide = summary.stored.count && !returned ? tn_attention_guide(&g, whole.at[0]) : NULL;
    tn_nest nest = guide ? whole.at[0] : summary.nests.at[summary.nests.count - 1];
    if (returned && !tn_collect(cx, nest.value, TN_REDUCE).count) return;
    tn_node column = guide ? NULL : tn_contraction_column(&g, nest, returned),
            load = tn_dominant_load(cx, nest.value, nest.axes);
    if (!guide && load) guide = load->at[1];
    tn_nodes sorted = {0};
    TN_EACH (axis, nest.axes)
        if (*axis != column) TN_PUSH(cx, sorted, *axis);
    if (column)
        TN_PUSH(cx, sorted, column);
    else if (guide)
        tn_sort_axes(cx, sorted, guide);
    for (int i = 0; i < rank; i++) order[i] = tn_position(nest.axes.at, rank, sorted.at[i]);
}
