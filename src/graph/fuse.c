/* Makes a kernel of each group, in order, so that each knows how its operands lie and may say how its result should.
 * A convolution thus writes channels last and its neighbours follow it, with no transposes in between. Padding costs
 * no copy either: the producer leaves a halo round its result. A window that alone reads the kernel before it joins
 * that kernel, if the generators can then run the two depth first. */
#include "base/text.h"
#include "graph/functions.h"
#include "graph/kernel.h"
#include "graph/plan.h"
#include "ops/ops.h"
#include "strategy/strategy.h"

enum { MAX_NAMED_OPERATORS = 4, MIN_CHANNELS_TO_MOVE = 16 };

typedef struct {
    tn_ctx *cx;
    const tn_target *target;
    tn_map stored;    /* a root's variable -> its tn_storage */
    tn_map constants; /* variables and stored tensors that are known when compiling */
    tn_map returned;  /* stored tensors that are already results */
    tn_function_set functions;
    tn_nodes body;
    const tn_value *last; /* the root of the latest kernel that is neither constant nor a chain, or NULL */
    int last_position;    /* in the body */
} fuser;

static void record(fuser *f, tn_node var, tn_storage storage) {
    tn_storage *kept = TN_NEW(f->cx, tn_storage, 1);
    *kept = storage;
    tn_map_put(f->cx, &f->stored, var, kept);
}

/* The user that pads `root` for windows to slide over, if its padding can be the root's halo. */
static const tn_value *find_halo(tn_ctx *cx, const tn_value *root, tn_storage *storage) {
    TN_EACH (each, root->users) {
        const tn_value *pad = *each;
        tn_storage padded = *storage;
        if (pad->root != pad || pad->members.count != 1 || !pad->call || pad->constant != root->constant) continue;
        bool fits = tn_match_constant_pad(cx, pad->call, padded.before, padded.after, &padded.fill);
        TN_EACH (user, pad->users) fits = fits && (*user)->class == TN_REDUCTION;
        for (int axis = 0; fits && axis < tn_rank(root->var); axis++)
            fits = tn_bounds(cx, padded.before[axis]).low >= 0 && tn_bounds(cx, padded.after[axis]).low >= 0;
        if (!fits) continue;
        *storage = padded;
        return pad;
    }
    return NULL;
}

/* A copy that pads for windows is made anyway, so it may as well put the channels last, where they fill the lanes. */
static void put_channels_last(tn_ctx *cx, const tn_value *root, tn_storage *storage) {
    tn_node before[TN_MAX_RANK], after[TN_MAX_RANK], fill;
    int rank = tn_rank(root->var), last = rank - 1, channels = last;
    if (!root->call || !tn_match_constant_pad(cx, root->call, before, after, &fill)) return;
    TN_EACH (user, root->users)
        if ((*user)->class != TN_REDUCTION || tn_reduce_value((*user)->element)->kind != TN_MUL) return;
    while (channels > 0 &&
           !(tn_is_int(before[storage->order[channels]], 0) && tn_is_int(after[storage->order[channels]], 0)))
        channels--;
    int axis = storage->order[channels];
    if (tn_dim(root->var, axis)->kind != TN_INT || tn_dim(root->var, axis)->imm.i < MIN_CHANNELS_TO_MOVE) return;
    for (int i = channels; i < last; i++) storage->order[i] = storage->order[i + 1];
    storage->order[last] = axis;
}

/* Whether the elements lie in row-major order, whatever has become of the unit axes. */
static bool is_dense(tn_node value, const tn_storage *storage) {
    int previous = -1;
    for (int i = 0; i < tn_rank(value); i++) {
        int axis = storage->order[i];
        if (tn_is_int(tn_dim(value, axis), 1)) continue;
        if (axis < previous) return false;
        previous = axis;
    }
    return !storage->fill;
}

static const bool *constant_args(fuser *f, tn_kernel kernel) {
    bool *constant = TN_NEW(f->cx, bool, (size_t)kernel.args.count + 1);
    for (int i = 0; i < kernel.args.count; i++)
        constant[i] = kernel.args.at[i]->kind == TN_CONSTANT || tn_map_get(&f->constants, kernel.args.at[i]);
    return constant;
}

static void choose_order(fuser *f, const tn_value *root, tn_kernel dense, tn_storage *storage) {
    bool returned = root->class == TN_RESULT;
    TN_EACH (user, root->users) returned = returned || (*user)->class == TN_RESULT;
    if (root->class != TN_PROGRAM)
        tn_preferred_layout(f->cx, dense.func, constant_args(f, dense), returned, storage->order);
}

static bool is_read_only_by(const fuser *f, const tn_value *v, const tn_value *root) {
    const tn_storage *own = tn_map_get(&f->stored, v->var);
    TN_EACH (each, v->users) {
        const tn_value *user = *each;
        const tn_storage *padded = user->var ? tn_map_get(&f->stored, user->var) : NULL;
        bool is_view = !user->root || (own && padded && padded->tensor == own->tensor);
        if (is_view ? !is_read_only_by(f, user, root) : user->root != root) return false;
    }
    return true;
}

/* If the last kernel should be part of this one, takes it out of the body and returns its root. */
static const tn_value *chain_with_last(fuser *f, const tn_value *root, const tn_storage *storage, tn_kernel *kernel) {
    const tn_value *last = f->last;
    if (!last || root->constant || root->class == TN_PROGRAM || tn_rank(root->var) != 4 || tn_rank(last->var) != 4)
        return NULL;
    if (!is_read_only_by(f, last, root)) return NULL;
    tn_kernel both = tn_build_chained_kernel(f->cx, last, root, &f->stored, storage);
    if (!tn_runs_depth_first(f->cx, both.func, constant_args(f, both), f->target)) return NULL;
    *kernel = both;
    f->body.count--;
    for (int i = f->last_position; i < f->body.count; i++) f->body.at[i] = f->body.at[i + 1];
    return last;
}

/* Views are not named, unless the kernel is nothing else. */
static void describe(tn_ctx *cx, const tn_value *root, tn_text *name, tn_text *origin) {
    tn_map listed = {0};
    int named = 0;
    TN_EACH (each, root->members) {
        const tn_value *v = *each;
        bool computes = v->class != TN_INDEXING && v->class != TN_RESULT,
             is_last_view =
                 v->class == TN_INDEXING && root->members.at[root->members.count - 1 - (root->class == TN_RESULT)] == v;
        if (!computes && (named || (v != root && !is_last_view))) continue;
        if (named++ < MAX_NAMED_OPERATORS) tn_append(cx, name, "%s%s", name->length ? "_" : "", tn_value_name(cx, v));
        if (!v->origin || tn_map_get(&listed, v->origin)) continue;
        tn_map_put(cx, &listed, v->origin, v);
        tn_append(cx, origin, "%s%s", origin->length ? ", " : "", v->origin);
    }
}

static void emit_kernel(fuser *f, const tn_value *root) {
    tn_ctx *cx = f->cx;
    tn_storage storage = tn_dense_storage(root->var);
    tn_kernel kernel = tn_build_kernel(cx, root, &f->stored, &storage);
    choose_order(f, root, kernel, &storage);
    put_channels_last(cx, root, &storage);
    const tn_value *pad = root->class == TN_PROGRAM ? NULL : find_halo(cx, root, &storage);
    if (is_dense(root->var, &storage))
        storage = tn_dense_storage(root->var);
    else
        kernel = tn_build_kernel(cx, root, &f->stored, &storage);

    tn_text name = {0}, origin = {0};
    const tn_value *earlier = chain_with_last(f, root, &storage, &kernel);
    if (earlier) describe(cx, earlier, &name, &origin);
    describe(cx, root, &name, &origin);
    if (!root->constant) f->last = earlier || root->class == TN_PROGRAM ? NULL : root, f->last_position = f->body.count;
    storage.tensor = tn_tensor_var(cx, root->var->name, tn_stored_type(cx, root->var->type, &storage));
    tn_node callee = tn_add_function(cx, &f->functions, kernel.func, name.chars);
    tn_bind_kernel_call(cx, &f->body, storage.tensor, callee, kernel.args, origin.chars);
    if (root->constant) tn_map_put(cx, &f->constants, storage.tensor, root);
    record(f, root->var, storage);
    storage.fill = NULL;
    if (pad) record(f, pad->var, storage);
}

/* A result needs no copy if a kernel has already left it dense in a tensor of its own. */
static tn_node emit_result(fuser *f, const tn_value *result) {
    const tn_value *source = result->members.count == 1 && result->operands.count ? result->operands.at[0] : NULL;
    const tn_storage *storage = source ? tn_map_get(&f->stored, source->var) : NULL;
    if (!storage || !is_dense(source->var, storage) || source->constant || tn_map_get(&f->returned, storage->tensor)) {
        emit_kernel(f, result);
        storage = tn_map_get(&f->stored, result->var);
    }
    tn_map_put(f->cx, &f->returned, storage->tensor, result);
    return storage->tensor;
}

static tn_node fuse_suite(void *state, tn_node suite) {
    fuser *f = state;
    tn_ctx *cx = f->cx;
    tn_values values = tn_group_operators(cx, suite, &f->constants);
    tn_nodes results = {0}, outer_body = f->body;
    f->body = (tn_nodes){0};
    f->last = NULL;
    TN_EACH (each, values) {
        const tn_value *v = *each;
        if (v->class == TN_RESULT) {
            TN_PUSH(cx, results, emit_result(f, v));
        } else if (v->class == TN_STATEMENT) {
            tn_node statement = v->element;
            if (statement->kind == TN_REPEAT)
                statement = tn_with_child(cx, statement, 2, tn_list(cx, results.at, results.count));
            results.count = 0;
            statement = tn_is_control(statement) ? tn_map_suites(cx, statement, fuse_suite, f)
                                                 : tn_read_stored(cx, statement, &f->stored);
            TN_PUSH(cx, f->body, statement);
        } else if (v->root == v && v->users.count && !tn_map_get(&f->stored, v->var)) {
            emit_kernel(f, v);
        }
    }
    suite = tn_suite(cx, tn_list(cx, f->body.at, f->body.count), tn_list(cx, results.at, results.count));
    f->body = outer_body;
    f->last = NULL;
    return suite;
}

tn_node tn_fuse_operators(tn_ctx *cx, tn_node module, const tn_target *target) {
    fuser f = {.cx = cx, .target = target};
    tn_node main = tn_find_function(module, "main"), suite = fuse_suite(&f, tn_suite_of(cx, main));
    return tn_finish_module(cx, f.functions.all, main, suite);
}
