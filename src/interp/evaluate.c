/* Evaluating expressions. An expression becomes a tape with one step for each distinct node, and each step computes all
 * its lanes at once. A tape has no branches: a bad load or a failed check marks its lane as faulty, the mark flows to
 * every lane that needs that value, and it is an error only if it reaches the result. */
#include "interp/machine.h"

#include <inttypes.h>
#include <string.h>

#include "script/script.h"

/* The steps made so far. Each LET has its own, because sibling LETs may bind one variable. */
typedef struct scope {
    tn_map steps;
    const struct scope *outer;
} scope;

typedef struct {
    tn_frame *frame;
    tn_arena *arena;
    tn_step **end;
} compiler;

static tn_step *allocate_step(tn_ctx *cx, tn_arena *arena, tn_node node) {
    tn_step *step = tn_alloc(cx, arena, 1, sizeof *step + (size_t)node->count * sizeof(tn_step *));
    step->node = node;
    return step;
}

static void set_width(tn_ctx *cx, tn_arena *arena, tn_step *step, int width) {
    step->width = width;
    step->values = tn_alloc(cx, arena, (size_t)width, sizeof *step->values);
    if (step->node->count) step->faults = tn_alloc(cx, arena, (size_t)width, sizeof *step->faults);
}

tn_step *tn_new_step(tn_ctx *cx, tn_arena *arena, tn_node node, int width) {
    tn_step *step = allocate_step(cx, arena, node);
    set_width(cx, arena, step, width);
    return step;
}

static tn_step *compile(compiler *c, scope *s, tn_node node);

static void compile_operands(compiler *c, scope *s, tn_step *step) {
    tn_node node = step->node;
    if (node->kind == TN_LET) {
        scope inner = {.outer = s};
        step->at[step->count++] = compile(c, s, tn_value_of(node));
        tn_map_put(c->frame->cx, &inner.steps, tn_var_of(node), step->at[0]);
        step->at[step->count++] = compile(c, &inner, node->at[2]);
        return;
    }
    TN_EACH (child, *node) {
        if (tn_is_tensor(*child))
            step->array = tn_array_of(c->frame, *child);
        else if ((*child)->kind != TN_LIST)
            step->at[step->count++] = compile(c, s, *child);
    }
}

static tn_step *compile(compiler *c, scope *s, tn_node node) {
    tn_ctx *cx = c->frame->cx;
    tn_step *step = NULL;
    for (const scope *outer = s; outer && !step; outer = outer->outer) step = tn_map_get(&outer->steps, node);
    if (!step && node->kind == TN_VAR) step = tn_map_get(&c->frame->scalars, node);
    if (step) return step;
    if (node->kind == TN_VAR) tn_fail(cx, "in %s: nothing gives %s a value", c->frame->func->name, node->name);
    if (node->kind == TN_REDUCE || !tn_has_flag(node, TN_EXPR))
        tn_bug(cx, "in %s: a %s stands within an expression", c->frame->func->name, tn_kinds[node->kind].name);

    step = allocate_step(cx, c->arena, node);
    compile_operands(c, s, step);
    int width = node->dtype.lanes;
    TN_EACH (operand, *step) /* a scalar wider than its type is a strip */
        if ((*operand)->width > (*operand)->node->dtype.lanes) width = (*operand)->width;
    set_width(cx, c->arena, step, width);
    if (tn_is_literal(node)) {
        step->values[0] = tn_scalar_of(node);
    } else {
        *c->end = step;
        c->end = &step->next;
    }
    tn_map_put(cx, &s->steps, node, step);
    return step;
}

tn_tape tn_compile_tape(tn_frame *frame, tn_arena *arena, tn_node expr, tn_step *const *axes, int count) {
    tn_tape tape = {0};
    scope outermost = {0};
    for (int i = 0; i < count; i++) tn_map_put(frame->cx, &outermost.steps, axes[i]->node, axes[i]);
    tape.result = compile(&(compiler){frame, arena, &tape.first}, &outermost, expr);
    return tape;
}

/* The first fault of a lane is the one that is kept. */
static void set_fault(tn_step *step, int lane, tn_fault fault) {
    if (!step->faulty) memset(step->faults, 0, (size_t)step->width * sizeof *step->faults);
    step->faulty = true;
    if (!step->faults[lane].origin) step->faults[lane] = fault;
}

static bool needs_operand(const tn_step *step, int position, int lane) {
    bool is_guarded = position > 0 && (step->node->kind == TN_IF_THEN_ELSE || step->node->kind == TN_CHECK);
    return !is_guarded || tn_lane(step->at[0], lane).i == (position == 1);
}

static void inherit_faults(tn_step *step, int limit) {
    step->faulty = false;
    for (int position = 0; position < step->count; position++) {
        const tn_step *operand = step->at[position];
        if (!operand->faulty) continue;
        int lanes = (int)tn_min64(limit, tn_max64(step->width, operand->width)); /* they differ in a SHUFFLE or LET */
        for (int lane = 0; lane < lanes; lane++) {
            tn_fault fault = operand->faults[lane < operand->width ? lane : lane % operand->width];
            if (fault.origin && needs_operand(step, position, lane)) set_fault(step, lane % step->width, fault);
        }
    }
}

static tn_scalar load(tn_step *step, int lane) {
    const tn_array *array = step->array;
    int64_t position = 0;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t index = tn_lane(step->at[axis], lane).i;
        if (index < 0 || index >= array->shape[axis]) {
            set_fault(step, lane, (tn_fault){step, axis, index});
            return (tn_scalar){0};
        }
        position = position * array->shape[axis] + index;
    }
    return tn_scalar_read(array->dtype, array->data, position);
}

static tn_scalar check(tn_step *step, int lane) {
    if (tn_lane(step->at[0], lane).i) return tn_lane(step->at[1], lane);
    set_fault(step, lane, (tn_fault){.origin = step});
    return (tn_scalar){0};
}

static tn_scalar math(const tn_step *step, int lane) {
    tn_scalar operands[3];
    for (int i = 0; i < step->count; i++) operands[i] = tn_lane(step->at[i], lane);
    return tn_scalar_math((tn_math)step->node->imm.i, step->node->dtype, operands);
}

static tn_scalar ramp(const tn_step *step, int lane) {
    tn_dtype type = step->node->dtype;
    tn_scalar offset = tn_scalar_binary(TN_MUL, type, step->at[1]->values[0], (tn_scalar){.i = lane});
    return tn_scalar_binary(TN_ADD, type, step->at[0]->values[0], offset);
}

static tn_scalar shuffle(const tn_step *step, int lane) {
    int pick = (int)step->node->at[2]->at[lane]->imm.i, width = step->at[0]->width;
    return step->at[pick / width]->values[pick % width];
}

static void compute(tn_step *step, int lanes) {
    const tn_kind kind = step->node->kind;
    const tn_dtype type = step->node->dtype, from = step->count ? step->at[0]->node->dtype : type;
#define OPERAND(position) tn_lane(step->at[position], lane)
#define EACH_LANE(value)                                                 \
    for (int lane = 0; lane < lanes; lane++) step->values[lane] = value; \
    break
    switch (kind) {
    case TN_CAST: EACH_LANE(tn_scalar_cast(type, from, OPERAND(0)));
    case TN_REINTERPRET: EACH_LANE(tn_scalar_reinterpret(type, from, OPERAND(0)));
    case TN_NOT: EACH_LANE(tn_scalar_not(type, OPERAND(0)));
    case TN_SELECT:
    case TN_IF_THEN_ELSE: EACH_LANE(OPERAND(0).i ? OPERAND(1) : OPERAND(2));
    case TN_MATH: EACH_LANE(math(step, lane));
    case TN_CHECK: EACH_LANE(check(step, lane));
    case TN_LET: EACH_LANE(OPERAND(1));
    case TN_RAMP: EACH_LANE(ramp(step, lane));
    case TN_BROADCAST: EACH_LANE(OPERAND(0));
    case TN_SHUFFLE: EACH_LANE(shuffle(step, lane));
    case TN_LOAD: EACH_LANE(load(step, lane));
    case TN_MASKED_LOAD: EACH_LANE(OPERAND(1).i ? load(step, lane) : (tn_scalar){0});
    default: EACH_LANE(tn_scalar_binary(kind, from, OPERAND(0), OPERAND(1)));
    }
#undef OPERAND
#undef EACH_LANE
}

void tn_fail_index(tn_frame *frame, const char *access, tn_node tensor, const tn_array *array, int axis,
                   int64_t index) {
    tn_fail(frame->cx, "in %s: a %s %s has the index %" PRId64 " on axis %d, whose extent is %" PRId64,
            frame->func->name, access, tn_print(frame->cx, tensor, false), index, axis, array->shape[axis]);
}

const tn_step *tn_run_tape(tn_frame *frame, const tn_tape *tape, int lanes) {
    for (tn_step *step = tape->first; step; step = step->next) {
        inherit_faults(step, lanes);
        if (step->node->kind == TN_NEXT_KEY) /* a judge must repeat itself, so every run starts from 0 */
            step->values[0].i = frame->machine->keys_taken++;
        else
            compute(step, (int)tn_min64(lanes, step->width));
    }
    const tn_step *result = tape->result;
    for (int lane = 0; result->faulty && lane < result->width; lane++) {
        tn_fault fault = result->faults[lane];
        if (!fault.origin) continue;
        if (fault.origin->node->kind == TN_CHECK) tn_fail(frame->cx, "%s", fault.origin->node->name);
        tn_fail_index(frame, "load from", tn_buffer_of(fault.origin->node), fault.origin->array, fault.axis,
                      fault.index);
    }
    return result;
}

const tn_step *tn_evaluate(tn_frame *frame, tn_node expr) {
    tn_tape *tape = tn_map_get(&frame->tapes, expr);
    if (!tape) {
        tape = tn_alloc(frame->cx, &frame->machine->arena, 1, sizeof *tape);
        *tape = tn_compile_tape(frame, &frame->machine->arena, expr, NULL, 0);
        tn_map_put(frame->cx, &frame->tapes, expr, tape);
    }
    return tn_run_tape(frame, tape, UINT16_MAX);
}
