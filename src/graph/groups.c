/* Each reduction first grows forwards, taking the pointwise operators that follow it as its epilogue. A reduction
 * along rows also takes later ones along the same rows, which is how softmax and the norms become one kernel. Then,
 * backwards, what is left joins its consumer wherever that computes nothing twice. Last, reductions along rows that
 * stand between two products take those in, which is how attention becomes one kernel. */
#include "graph/groups.h"

#include <stdlib.h>
#include <string.h>

#include "strategy/nest.h"

enum { MAX_MEMBERS = 48, MAX_VIEW_DEPTH = 12 };

static bool reads_only_by_position(tn_ctx *cx, tn_node element) {
    int loads = tn_collect(cx, element, TN_LOAD).count;
    if (element->kind == TN_LOAD) return loads == 1;
    return !loads && !tn_collect(cx, element, TN_MATH).count;
}

static tn_nodes index_of(tn_ctx *cx, tn_node tensor) {
    tn_nodes index = {0};
    TN_EACH (extent, *tensor->type) TN_PUSH(cx, index, tn_index_var(cx, "i", *extent));
    return index;
}

typedef struct {
    tn_values values;
    tn_map by_var, *constants;
} reader;

static void add_value(tn_ctx *cx, reader *r, tn_value described) {
    tn_value *v = TN_NEW(cx, tn_value, 1);
    *v = described;
    v->position = r->values.count;
    v->constant = v->call && tn_static_count(v->var->type) >= 0;
    tn_nodes vars = tn_free_vars(cx, v->element);
    TN_EACH (var, vars) {
        tn_value *operand = tn_map_get(&r->by_var, *var);
        if (operand) {
            TN_PUSH(cx, v->operands, operand);
            TN_PUSH(cx, operand->users, v);
        }
        if (*var != v->var && tn_position(v->index.at, v->index.count, *var) < 0)
            v->constant = v->constant && tn_map_get(r->constants, *var);
    }
    if (v->var) tn_map_put(cx, &r->by_var, v->var, v);
    if (v->constant) tn_map_put(cx, r->constants, v->var, v);
    TN_PUSH(cx, r->values, v);
}

static void add_binding(tn_ctx *cx, reader *r, tn_node binding) {
    tn_value v = {
        .var = tn_var_of(binding), .call = tn_value_of(binding), .origin = binding->name, .class = TN_PROGRAM};
    if (v.call->kind != TN_CALL) tn_fail(cx, "a graph that calls tensor functions of its own cannot be compiled yet");
    const tn_op *op = tn_op_of(v.call);
    if (op->program) {
        v.element = TN_SEQ_OF(cx, op->program(cx, v.call, v.var));
    } else {
        v.index = index_of(cx, v.var);
        v.element = tn_simplify(cx, op->element(cx, v.call, v.index.at));
        v.class = v.element->kind == TN_REDUCE            ? TN_REDUCTION
                  : reads_only_by_position(cx, v.element) ? TN_INDEXING
                                                          : TN_POINTWISE;
    }
    add_value(cx, r, v);
}

static void add_results(tn_ctx *cx, reader *r, tn_node tensors) {
    TN_EACH (tensor, *tensors) {
        tn_value v = {
            .var = tn_tensor_var(cx, "result", (*tensor)->type), .index = index_of(cx, *tensor), .class = TN_RESULT};
        v.element = tn_simplify(cx, tn_load(cx, *tensor, v.index.at));
        add_value(cx, r, v);
    }
}

static tn_values read_suite(tn_ctx *cx, tn_node suite, tn_map *constants) {
    reader r = {.constants = constants};
    TN_EACH (each, *tn_suite_body(suite)) {
        tn_node statement = *each;
        if (statement->kind == TN_REPEAT) {
            add_results(cx, &r, tn_control_input(statement));
            statement = tn_with_child(cx, statement, 2, tn_list(cx, NULL, 0));
        }
        if (statement->kind == TN_BINDING)
            add_binding(cx, &r, statement);
        else
            add_value(cx, &r, (tn_value){.element = statement, .class = TN_STATEMENT});
    }
    add_results(cx, &r, tn_suite_results(suite));
    return r.values;
}

static tn_nodes loads_of(tn_ctx *cx, const tn_value *user, const tn_value *operand) {
    tn_nodes all = tn_collect(cx, user->element, TN_LOAD), loads = {0};
    TN_EACH (load, all)
        if (tn_buffer_of(*load) == operand->var) TN_PUSH(cx, loads, *load);
    return loads;
}

static bool same_shape(tn_node a, tn_node b) {
    if (tn_rank(a) != tn_rank(b)) return false;
    for (int axis = 0; axis < tn_rank(a); axis++)
        if (tn_dim(a, axis) != tn_dim(b, axis)) return false;
    return true;
}

static bool is_conditional(tn_ctx *cx, const tn_value *v) {
    return tn_collect(cx, v->element, TN_IF_THEN_ELSE).count > 0;
}

/* Whether the user reads only the element at its own index, with the operand's unit axes broadcast. */
static bool reads_in_place(tn_ctx *cx, const tn_value *user, const tn_value *operand) {
    tn_nodes loads = loads_of(cx, user, operand);
    if (loads.count != 1 || tn_rank(user->var) != tn_rank(operand->var)) return false;
    for (int axis = 0; axis < user->index.count; axis++) {
        if (tn_is_int(tn_dim(operand->var, axis), 1)) continue;
        if (loads.at[0]->at[axis + 1] != user->index.at[axis] || tn_dim(user->var, axis) != tn_dim(operand->var, axis))
            return false;
    }
    return true;
}

/* The one tensor that `v` reduces whole axes of while keeping its rank, or NULL. */
static tn_node reduced_rows(const tn_value *v) {
    tn_node load = v->class == TN_REDUCTION ? tn_reduce_value(v->element) : NULL;
    if (!load || load->kind != TN_LOAD || tn_rank(tn_buffer_of(load)) != tn_rank(v->var)) return NULL;
    for (int axis = 0; axis < tn_rank(v->var); axis++) {
        tn_node position = load->at[axis + 1], extent = tn_dim(tn_buffer_of(load), axis);
        bool whole = position->kind == TN_VAR ? position->extent == extent : tn_is_int(extent, 1);
        if (!whole || (position != v->index.at[axis] && !tn_is_int(tn_dim(v->var, axis), 1))) return NULL;
    }
    return tn_buffer_of(load);
}

static bool holds(tn_values values, const tn_value *v) {
    TN_EACH (other, values)
        if (*other == v) return true;
    return false;
}

static bool can_follow(tn_ctx *cx, tn_values members, const tn_value *user) {
    const tn_value *anchor = members.at[0];
    tn_node rows = reduced_rows(anchor);
    if (user->root || user->constant != anchor->constant) return false;
    if (user->class == TN_REDUCTION) {
        tn_node own_rows = reduced_rows(user);
        return rows && own_rows && same_shape(rows, own_rows) && same_shape(user->var, anchor->var);
    }
    if (user->class != TN_POINTWISE || is_conditional(cx, user)) return false;
    if (!same_shape(user->var, anchor->var) && !(rows && same_shape(user->var, rows))) return false;
    TN_EACH (operand, user->operands)
        if (holds(members, *operand) && !reads_in_place(cx, user, *operand)) return false;
    return true;
}

static tn_value *first_outside_user(tn_values members, int count) {
    tn_value *first = NULL;
    for (int i = 0; i < count; i++)
        TN_EACH (user, members.at[i]->users)
            if ((!first || (*user)->position < first->position) && !holds(members, *user)) first = *user;
    return first;
}

/* Takes users in order while they fit, and keeps the longest run of which only the last is used elsewhere. */
static void grow_forwards(tn_ctx *cx, tn_value *anchor) {
    tn_values members = {0};
    int closed = 0;
    for (tn_value *next = anchor; next && members.count < MAX_MEMBERS;) {
        TN_PUSH(cx, members, next);
        if (!first_outside_user(members, members.count - 1)) closed = members.count;
        next = first_outside_user(members, members.count);
        if (next && !can_follow(cx, members, next)) break;
    }
    members.count = closed;
    TN_EACH (member, members) (*member)->root = members.at[closed - 1];
    members.at[closed - 1]->members = members;
}

/* Whether `user` multiplies by weights, with no window, what `operand` scales by something smaller. A contraction can
 * do that to each row as it takes it in. */
static bool is_cheap_prologue(tn_ctx *cx, const tn_value *user, const tn_value *operand) {
    if (user->class != TN_REDUCTION || user->operands.count > 2 || !tn_dtype_equal(user->var->dtype, TN_F32))
        return false;
    tn_node product = tn_reduce_value(user->element), scaling = operand->element;
    if (product->kind != TN_MUL || scaling->kind != TN_MUL || tn_instruction_count(cx, scaling) > 3) return false;
    TN_EACH (other, user->operands)
        if (*other != operand && !(*other)->constant) return false;
    tn_nodes loads = tn_collect(cx, scaling, TN_LOAD), read = loads_of(cx, user, operand),
             steps = tn_reduce_axes(cx, user->element);
    if (operand->constant || read.count != 1 || loads.count != 2 || tn_static_count(tn_space_of(cx, steps)) < 0)
        return false;
    if (tn_buffer_of(loads.at[0])->type == tn_buffer_of(loads.at[1])->type) return false;
    for (int i = 1; i < read.at[0]->count; i++)
        if (read.at[0]->at[i]->kind != TN_VAR && read.at[0]->at[i]->kind != TN_INT) return false;
    return true;
}

static bool reads_repeatedly(tn_ctx *cx, const tn_value *user, const tn_value *operand) {
    if (is_cheap_prologue(cx, user, operand)) return false;
    double reads = tn_likely_count(cx, user->var->type) * loads_of(cx, user, operand).count;
    if (user->class == TN_REDUCTION) reads *= tn_likely_count(cx, tn_space_of(cx, tn_reduce_axes(cx, user->element)));
    bool multiplies = user->class == TN_REDUCTION && tn_reduce_value(user->element)->kind != TN_LOAD;
    return multiplies || reads > tn_likely_count(cx, operand->var->type);
}

static bool is_opaque(const tn_value *v) { return v->class == TN_PROGRAM || v->class == TN_STATEMENT; }

/* The kernel that could compute `v` as it goes, at no extra cost; or NULL. */
static tn_value *sole_consumer(tn_ctx *cx, const tn_value *v) {
    tn_value *root = NULL;
    TN_EACH (each, v->users) {
        const tn_value *user = *each;
        if (is_opaque(user) || reads_repeatedly(cx, user, v) || is_conditional(cx, user)) return NULL;
        bool aligned = user->class == TN_REDUCTION ? reduced_rows(user) != NULL : reads_in_place(cx, user, v);
        if (v->users.count > 1 && (!aligned || !user->root)) return NULL;
        tn_value *kernel = user->root ? user->root : sole_consumer(cx, user);
        if (!kernel || (root && kernel != root)) return NULL;
        root = kernel;
    }
    return root;
}

static void join(tn_ctx *cx, tn_value *v, tn_value *root) {
    v->root = root;
    TN_PUSH(cx, root->members, v);
}

/* Stores what programs and statements read, and cuts long chains of views. */
static void store_where_needed(tn_ctx *cx, tn_values values) {
    int *depths = TN_NEW(cx, int, (size_t)values.count);
    TN_EACH (each, values) {
        tn_value *v = *each;
        bool stored = is_opaque(v);
        TN_EACH (user, v->users) stored = stored || (v->class == TN_INDEXING && is_opaque(*user));
        int depth = v->class != TN_INDEXING ? 0 : 1 + (v->operands.count ? depths[v->operands.at[0]->position] : 0);
        if (stored || depth > MAX_VIEW_DEPTH)
            join(cx, v, v);
        else
            depths[v->position] = depth;
    }
}

static int by_position(const void *a, const void *b) {
    return (*(const tn_value *const *)a)->position - (*(const tn_value *const *)b)->position;
}

static void add_views(tn_ctx *cx, tn_value *root) {
    for (int i = 0; i < root->members.count; i++) {
        tn_values operands = root->members.at[i]->operands;
        TN_EACH (operand, operands)
            if (!(*operand)->root && !holds(root->members, *operand)) TN_PUSH(cx, root->members, *operand);
    }
    qsort((void *)root->members.at, (size_t)root->members.count, sizeof(tn_value *), by_position);
}

/* The first reduction of a group, or NULL. */
static const tn_value *anchor_of(const tn_value *root) {
    const tn_value *first = NULL;
    TN_EACH (member, root->members)
        if ((*member)->class == TN_REDUCTION && (!first || (*member)->position < first->position)) first = *member;
    return first;
}

static bool multiplies_data(const tn_value *v) {
    if (!v || tn_reduce_value(v->element)->kind != TN_MUL || !tn_dtype_equal(v->var->dtype, TN_F32)) return false;
    TN_EACH (operand, v->operands)
        if ((*operand)->constant) return false;
    return true;
}

/* The one group that reads `v`, directly or through views; or NULL. */
static tn_value *sole_reader(const tn_value *v) {
    tn_value *root = NULL;
    TN_EACH (user, v->users) {
        tn_value *reader = (*user)->root ? (*user)->root : sole_reader(*user);
        if (!reader || (root && reader != root)) return NULL;
        root = reader;
    }
    return root;
}

static void merge(tn_ctx *cx, tn_value *group, tn_value *root) {
    TN_EACH (member, group->members) join(cx, *member, root);
}

static void join_products_round_rows(tn_ctx *cx, tn_value *first) {
    tn_value *rows = multiplies_data(anchor_of(first)) ? sole_reader(first) : NULL;
    tn_value *second = rows && anchor_of(rows) && reduced_rows(anchor_of(rows)) ? sole_reader(rows) : NULL;
    if (!second || first->constant || !multiplies_data(anchor_of(second)) || second->members.count >= MAX_MEMBERS)
        return;
    if (anchor_of(rows)->element->imm.i != TN_MAX) return;
    merge(cx, first, second);
    merge(cx, rows, second);
}

tn_values tn_group_operators(tn_ctx *cx, tn_node suite, tn_map *constants) {
    tn_values values = read_suite(cx, suite, constants);
    store_where_needed(cx, values);
    TN_EACH (v, values)
        if ((*v)->class == TN_REDUCTION && !(*v)->root) grow_forwards(cx, *v);
    for (int i = values.count - 1; i >= 0; i--) {
        tn_value *v = values.at[i];
        if (v->root || v->class == TN_INDEXING) continue;
        tn_value *consumer = is_conditional(cx, v) ? NULL : sole_consumer(cx, v);
        bool joins = consumer && consumer->constant == v->constant && consumer->members.count < MAX_MEMBERS;
        join(cx, v, joins ? consumer : v);
    }
    for (int i = values.count - 1; i >= 0; i--)
        if (values.at[i]->root == values.at[i]) join_products_round_rows(cx, values.at[i]);
    TN_EACH (v, values)
        if ((*v)->root == *v) add_views(cx, *v);
    return values;
}

const char *tn_value_name(tn_ctx *cx, const tn_value *value) {
    const char *name = value->call ? tn_op_signature(cx, tn_op_of(value->call))->name : "copy",
               *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}
