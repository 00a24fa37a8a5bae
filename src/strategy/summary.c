/* Reads a function's blocks into nests. */
#include "strategy/nest.h"

typedef struct {
    tn_ctx *cx;
    tn_map flat;        /* parameter -> its flat view */
    tn_map temporaries; /* allocated buffer -> itself */
    tn_map formulas;    /* temporary -> the tn_nest that defines it, with one axis for each of its own */
    tn_map read;        /* the flat buffers that have been loaded from */
    tn_nodes reducing;  /* the axes that the block at hand reduces */
    bool multiplies;    /* whether it sums products */
    tn_node to_store;   /* the first temporary that turns out not to suit substitution */
    bool failed;
} reader;

static tn_node flat_position(tn_ctx *cx, tn_node buffer, const tn_node *indices) {
    return tn_simplify(cx, tn_flat_index(cx, buffer->type, indices));
}

static bool would_repeat(const reader *r, tn_node value) {
    tn_nodes inner = tn_collect(r->cx, value, TN_REDUCE);
    return inner.count &&
           (r->multiplies || tn_axes_in(r->cx, r->reducing, tn_list(r->cx, inner.at, inner.count), true).count);
}

static tn_node resolve_load(tn_rewriter *rewriter, tn_node node) {
    reader *r = rewriter->state;
    tn_ctx *cx = r->cx;
    node = tn_rewrite_children(rewriter, node);
    r->failed = r->failed || node->dtype.lanes > 1;
    if (node->kind != TN_LOAD) return node;
    tn_node buffer = tn_buffer_of(node), indices[TN_MAX_RANK];
    for (int i = 0; i < tn_rank(buffer); i++) indices[i] = tn_simplify(cx, tn_cast(cx, TN_I64, node->at[i + 1]));
    const tn_nest *formula = tn_map_get(&r->formulas, buffer);
    if (formula) {
        tn_node value = tn_substitute(cx, formula->value, formula->axes.at, indices, formula->axes.count);
        if (!r->to_store && would_repeat(r, value)) r->to_store = buffer;
        return value;
    }
    tn_node flat = tn_map_get(&r->flat, buffer), position = flat_position(cx, buffer, indices);
    r->failed = r->failed || !flat;
    if (flat) tn_map_put(cx, &r->read, flat, flat);
    return flat ? tn_load(cx, flat, &position) : node;
}

/* The value of a block that is `target = identity` and then `target = target (+) value`, or NULL. */
static tn_node as_reduction(tn_ctx *cx, tn_node init, tn_node update, tn_nodes axes) {
    tn_node value = tn_value_of(update), running = tn_load(cx, tn_buffer_of(update), update->at + 2);
    bool associates = tn_has_flag(value, TN_COMMUTES) && !tn_has_flag(value, TN_COMPARES);
    if (!associates || (value->at[0] != running && value->at[1] != running)) return NULL;
    tn_node identity = tn_literal(cx, value->dtype, tn_scalar_identity(value->kind, value->dtype));
    if (init != tn_with_child(cx, update, 1, identity)) return NULL;
    return tn_reduce(cx, value->kind, value->at[value->at[0] == running], axes.at, axes.count);
}

/* Takes the loops off a block, and gives its axes fresh int64 variables. NULL unless they match one for one. */
static tn_node open_nest(tn_ctx *cx, tn_node statement, tn_nodes *spatial, tn_nodes *reducing) {
    tn_nodes loops = {0}, from = {0}, to = {0};
    for (; statement->kind == TN_FOR && statement->imm.i == TN_SERIAL; statement = tn_for_body(statement))
        TN_PUSH(cx, loops, statement);
    if (statement->kind != TN_BLOCK || tn_block_where(statement) || tn_block_axes(statement)->count != loops.count)
        return NULL;
    for (int i = 0; i < loops.count; i++) {
        tn_node axis = tn_block_axes(statement)->at[i], var = tn_var_of(axis), extent = tn_for_extent(loops.at[i]);
        if (tn_axis_value(axis) != tn_var_of(loops.at[i])) return NULL;
        for (int outer = 0; outer < i; outer++)
            if (tn_contains(cx, extent, tn_var_of(loops.at[outer]))) return NULL;
        tn_node fresh = tn_index_var(cx, var->name, tn_simplify(cx, tn_cast(cx, TN_I64, extent)));
        TN_PUSH(cx, *(axis->imm.i ? reducing : spatial), fresh);
        for (int alias = 0; alias < 2; alias++) {
            TN_PUSH(cx, from, alias ? tn_axis_value(axis) : var);
            TN_PUSH(cx, to, tn_cast(cx, var->dtype, fresh));
        }
    }
    return tn_substitute(cx, TN_LIST_OF(cx, tn_block_init(statement), tn_block_body(statement)), from.at, to.at,
                         from.count);
}

static bool overwrites(tn_ctx *cx, const tn_nest *later, const tn_nest *earlier) {
    if (later->buffer != earlier->buffer || tn_space_of(cx, later->axes) != tn_space_of(cx, earlier->axes))
        return false;
    return tn_prove_equal(cx, later->index,
                          tn_substitute(cx, earlier->index, earlier->axes.at, later->axes.at, later->axes.count));
}

static bool read_nest(reader *r, tn_node statement, tn_summary *summary) {
    tn_ctx *cx = r->cx;
    tn_nest *nest = TN_NEW(cx, tn_nest, 1);
    tn_nodes reducing = {0};
    tn_node parts = open_nest(cx, statement, &nest->axes, &reducing);
    if (!parts || parts->at[1]->kind != TN_STORE) return false;
    tn_node store = parts->at[1], buffer = tn_buffer_of(store);
    tn_node value =
        reducing.count || parts->at[0] ? as_reduction(cx, parts->at[0], store, reducing) : tn_value_of(store);
    if (!value || tn_contains(cx, value, buffer)) return false;
    r->reducing = reducing;
    r->multiplies = value->kind == TN_REDUCE && tn_reduce_value(value)->kind == TN_MUL;
    nest->value = tn_simplify(cx, tn_rewrite(cx, value, resolve_load, r));
    if (tn_map_get(&r->temporaries, buffer) && !tn_map_get(&r->flat, buffer)) {
        bool is_formula = tn_rank(buffer) == nest->axes.count;
        for (int i = 0; is_formula && i < nest->axes.count; i++) is_formula = store->at[i + 2] == nest->axes.at[i];
        if (!is_formula && !r->to_store) r->to_store = buffer;
        if (!is_formula) return false;
        tn_map_put(cx, &r->formulas, buffer, nest);
    } else {
        nest->buffer = tn_map_get(&r->flat, buffer);
        nest->index = flat_position(cx, buffer, store->at + 2);
        if (!nest->buffer || tn_map_get(&r->read, nest->buffer) || tn_collect(cx, nest->index, TN_LOAD).count)
            return false;
        if (summary->nests.count && overwrites(cx, nest, &summary->nests.at[summary->nests.count - 1]))
            summary->nests.count--;
        TN_PUSH(cx, summary->nests, *nest);
    }
    return !r->failed;
}

static tn_node flat_view(tn_ctx *cx, tn_node buffer) {
    tn_node count = tn_simplify(cx, tn_element_count(cx, buffer->type));
    return tn_tensor_var(cx, buffer->name, tn_tensor_type(cx, buffer->dtype, &count, 1));
}

/* `summary` has its flat parameters. The temporaries in `stored` are not substituted. */
static reader read_function(tn_ctx *cx, tn_node func, tn_nodes stored, tn_summary *summary) {
    reader r = {.cx = cx};
    *summary = (tn_summary){.flat = summary->flat};
    for (int i = 0; i < summary->flat.count; i++)
        tn_map_put(cx, &r.flat, tn_func_params(func)->at[i], summary->flat.at[i]);
    TN_EACH (temporary, stored) {
        TN_PUSH(cx, summary->stored, flat_view(cx, *temporary));
        tn_map_put(cx, &r.flat, *temporary, tn_last(summary->stored));
    }
    tn_node body = tn_func_body(func), statements = body->kind == TN_SEQ ? body : TN_LIST_OF(cx, body);
    for (int i = 0; i < statements->count && !r.failed; i++) {
        if (statements->at[i]->kind == TN_ALLOC)
            tn_map_put(cx, &r.temporaries, tn_var_of(statements->at[i]), statements->at[i]);
        else
            r.failed = !read_nest(&r, statements->at[i], summary);
    }
    TN_EACH (nest, summary->nests)
        r.failed = r.failed || (tn_position(summary->flat.at, summary->flat.count, nest->buffer) >= 0 &&
                                tn_map_get(&r.read, nest->buffer));
    return r;
}

bool tn_summarise(tn_ctx *cx, tn_node func, tn_summary *summary) {
    *summary = (tn_summary){0};
    TN_EACH (param, *tn_func_params(func))
        TN_PUSH(cx, summary->flat, tn_is_tensor(*param) ? flat_view(cx, *param) : *param);
    for (tn_nodes stored = {0};;) {
        reader r = read_function(cx, func, stored, summary);
        if (!r.to_store) return !r.failed;
        TN_PUSH(cx, stored, r.to_store);
    }
}

tn_nests tn_substituted_nests(tn_ctx *cx, tn_node func, const tn_summary *summary) {
    tn_summary whole = {.flat = summary->flat};
    return read_function(cx, func, (tn_nodes){0}, &whole).failed ? (tn_nests){0} : whole.nests;
}
