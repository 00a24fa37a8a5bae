/* RNN, GRU and LSTM. For each direction, one product before the loop takes every step's input to its gates, and each
 * step adds the product of the hidden state. The three differ only in their cells. */
#include <strings.h>

#include "import/onnx/control.h"

enum { X, W, R, B, SEQUENCE_LENS, INITIAL_H, INITIAL_C, P };
enum { MAX_ACTIVATIONS = 3 };

typedef struct activation activation;
struct activation {
    const char *name;
    const tn_op *op; /* which takes the parameters in order; or else */
    tn_node (*emit)(tn_onnx_call *, const activation *, tn_node x);
    int parameter_count;
    double parameters[2]; /* alpha and beta */
};

typedef struct layer layer;

typedef struct {
    int gates, states;
    const char *activations[MAX_ACTIVATIONS];
    const char *variant; /* the name of the flag that changes it, or NULL */
    /* Replaces the states, of which the first is the hidden one. `input` is the step's projection. */
    void (*advance)(tn_onnx_call *, const layer *, tn_node input, tn_node *states);
} cell;

struct layer {
    const cell *cell;
    bool is_variant, batch_first;
    int directions;
    tn_node steps, batch, hidden;
    tn_node clip, lengths; /* tensors, or NULL */
    /* Of the direction being built. */
    bool backward;
    const activation *activations;
    tn_node projection; /* [steps, batch, gates * hidden] */
    tn_node recurrence; /* [hidden, gates * hidden] */
    tn_node late_bias;  /* of a GRU that resets after its product: added to that, and not to the projection */
    tn_node peepholes;
};

/* Activations */

static tn_node affine(tn_onnx_call *c, const activation *a, tn_node x) {
    return EMIT(add, tn_onnx_scale(c, x, a->parameters[0]), tn_number_like(c->cx, x, a->parameters[1]));
}

static tn_node scaled_tanh(tn_onnx_call *c, const activation *a, tn_node x) {
    return tn_onnx_scale(c, EMIT(tanh, tn_onnx_scale(c, x, a->parameters[1])), a->parameters[0]);
}

static tn_node thresholded(tn_onnx_call *c, const activation *a, tn_node x) {
    tn_node below = EMIT(less, x, tn_number_like(c->cx, x, a->parameters[0]));
    return EMIT(where, below, tn_number_like(c->cx, x, 0), x);
}

static activation find_activation(tn_ctx *cx, const char *name) {
    static const activation known[] = {
        {"Relu", .op = &tn_op_relu},
        {"Tanh", .op = &tn_op_tanh},
        {"Sigmoid", .op = &tn_op_sigmoid},
        {"Softsign", .op = &tn_op_softsign},
        {"Softplus", .op = &tn_op_softplus},
        {"LeakyRelu", &tn_op_leakyrelu, NULL, 1, {0.01}},
        {"Elu", &tn_op_elu, NULL, 1, {1}},
        {"HardSigmoid", &tn_op_hardsigmoid, NULL, 2, {0.2, 0.5}},
        {"ThresholdedRelu", NULL, thresholded, 1, {1}},
        {"Affine", NULL, affine, 2, {1, 0}},
        {"ScaledTanh", NULL, scaled_tanh, 2, {1, 1}},
    };
    for (int i = 0; i < TN_COUNT(known); i++)
        if (strcasecmp(known[i].name, name) == 0) return known[i];
    tn_fail(cx, "the activation '%s' is not supported", name);
}

/* Only the activations that have a parameter consume one from its list. */
static void read_parameters(tn_onnx_call *c, const char *name, int parameter, activation *activations, int count) {
    const tn_onnx_attribute *values = tn_onnx_attribute_of(c, name, TN_ONNX_FLOATS);
    for (int i = 0, used = 0; values && i < count && used < values->floats.count; i++)
        if (activations[i].parameter_count > parameter)
            activations[i].parameters[parameter] = tn_scalar_read(TN_F32, values->floats.at, used++).f;
}

/* MAX_ACTIVATIONS for each direction. A plain RNN's default names two even for one direction. */
static const activation *read_activations(tn_onnx_call *c, const layer *l) {
    const tn_onnx_attribute *names = tn_onnx_attribute_of(c, "activations", TN_ONNX_STRINGS);
    int each = 1;
    while (each < MAX_ACTIVATIONS && l->cell->activations[each]) each++;
    if (names && names->strings.count != each * l->directions && !(each == 1 && names->strings.count == 2))
        tn_fail(c->cx, "it names %d activations, and must name %d", names->strings.count, each * l->directions);
    int count = MAX_ACTIVATIONS * l->directions;
    activation *activations = TN_NEW(c->cx, activation, (size_t)count);
    for (int i = 0; i < each * l->directions; i++) {
        const char *name = names ? names->strings.at[i] : l->cell->activations[i % each];
        activations[i / each * MAX_ACTIVATIONS + i % each] = find_activation(c->cx, name ? name : "");
    }
    read_parameters(c, "activation_alpha", 0, activations, count);
    read_parameters(c, "activation_beta", 1, activations, count);
    return activations;
}

static tn_node apply(tn_onnx_call *c, const activation *a, tn_node x) {
    if (a->emit) return a->emit(c, a, x);
    tn_node args[] = {x, tn_float(c->cx, a->parameters[0]), tn_float(c->cx, a->parameters[1])};
    return tn_emit(c->graph, a->op, args, 1 + a->parameter_count);
}

static tn_node activate_gate(tn_onnx_call *c, const layer *l, int which, tn_node x) {
    return apply(c, &l->activations[which], l->clip ? EMIT(clip, x, EMIT(negative, l->clip), l->clip) : x);
}

/* Cells */

static tn_node gate_range(tn_onnx_call *c, const layer *l, tn_node gates, int first, int end) {
    tn_ctx *cx = c->cx;
    return tn_onnx_slice(c, gates, tn_rank(gates) - 1, tn_mul(cx, l->hidden, tn_int(cx, first)),
                         tn_mul(cx, l->hidden, tn_int(cx, end)));
}

static tn_node gate(tn_onnx_call *c, const layer *l, tn_node gates, int which) {
    return gate_range(c, l, gates, which, which + 1);
}

static tn_node complement(tn_onnx_call *c, tn_node x) { return EMIT(subtract, tn_number_like(c->cx, x, 1), x); }

static void advance_rnn(tn_onnx_call *c, const layer *l, tn_node input, tn_node *states) {
    states[0] = activate_gate(c, l, 0, EMIT(add, EMIT(matmul, states[0], l->recurrence), input));
}

static void advance_gru(tn_onnx_call *c, const layer *l, tn_node input, tn_node *states) {
    enum { UPDATE, RESET, CANDIDATE };
    tn_node h = states[0];
    tn_node product = EMIT(matmul, h, l->is_variant ? l->recurrence : gate_range(c, l, l->recurrence, 0, CANDIDATE));
    tn_node gates[CANDIDATE], recalled;
    for (int i = 0; i < CANDIDATE; i++) {
        tn_node own = gate(c, l, product, i);
        gates[i] = activate_gate(c, l, 0, EMIT(add, own, gate(c, l, input, i)));
    }
    if (l->is_variant) {
        recalled = gate(c, l, product, CANDIDATE);
        recalled = EMIT(multiply, gates[RESET], l->late_bias ? EMIT(add, recalled, l->late_bias) : recalled);
    } else {
        tn_node weights = gate(c, l, l->recurrence, CANDIDATE);
        recalled = EMIT(matmul, EMIT(multiply, gates[RESET], h), weights);
    }
    tn_node candidate = activate_gate(c, l, 1, EMIT(add, recalled, gate(c, l, input, CANDIDATE)));
    tn_node renewed = EMIT(multiply, complement(c, gates[UPDATE]), candidate);
    states[0] = EMIT(add, renewed, EMIT(multiply, gates[UPDATE], h));
}

static tn_node lstm_gate(tn_onnx_call *c, const layer *l, tn_node gates, int which, tn_node memory) {
    tn_node x = gate(c, l, gates, which);
    if (l->peepholes) x = EMIT(add, x, EMIT(multiply, gate(c, l, l->peepholes, which), memory));
    return activate_gate(c, l, 0, x);
}

static void advance_lstm(tn_onnx_call *c, const layer *l, tn_node input, tn_node *states) {
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    tn_node gates = EMIT(add, EMIT(matmul, states[0], l->recurrence), input);
    tn_node admit = lstm_gate(c, l, gates, INPUT, states[1]);
    tn_node keep = l->is_variant ? complement(c, admit) : lstm_gate(c, l, gates, FORGET, states[1]);
    tn_node added = EMIT(multiply, admit, activate_gate(c, l, 1, gate(c, l, gates, CANDIDATE)));
    states[1] = EMIT(add, EMIT(multiply, keep, states[1]), added);
    tn_node reveal = lstm_gate(c, l, gates, OUTPUT, states[1]);
    states[0] = EMIT(multiply, reveal, apply(c, &l->activations[2], states[1]));
}

static const cell rnn = {1, 1, {"Tanh"}, NULL, advance_rnn};
static const cell gru = {3, 1, {"Sigmoid", "Tanh"}, "linear_before_reset", advance_gru};
static const cell lstm = {4, 2, {"Sigmoid", "Tanh", "Tanh"}, "input_forget", advance_lstm};

/* The scaffold */

/* Which samples have a step at `time`, as [batch, 1]. */
static tn_node active_at(tn_onnx_call *c, const layer *l, tn_node time) {
    return EMIT(less, tn_scalar_tensor(c->cx, time), l->lengths);
}

/* A sample rests past its length, so going backward it starts at its own end. */
static void emit_step(tn_onnx_call *c, void *state, tn_onnx_step *step) {
    tn_ctx *cx = c->cx;
    const layer *l = state;
    tn_node time =
        l->backward ? tn_simplify(cx, tn_sub(cx, tn_sub(cx, l->steps, tn_int(cx, 1)), step->index)) : step->index;
    tn_node *states = step->carried.at, previous[] = {states[0], states[l->cell->states - 1]};
    l->cell->advance(c, l, tn_onnx_scanned(c, l->projection, 0, time), states);
    tn_node output = states[0];
    if (l->lengths) {
        tn_node active = active_at(c, l, time);
        output = EMIT(where, active, output, tn_number_like(cx, output, 0));
        for (int i = 0; i < l->cell->states; i++) states[i] = EMIT(where, active, states[i], previous[i]);
    }
    if (tn_onnx_wants(c, 0)) TN_PUSH(cx, step->gathered, output);
}

/* One direction's part of a weight of shape [directions, multiple * hidden, columns], which may lack the last axis. */
static tn_node weight(tn_onnx_call *c, const layer *l, int direction, int position, int multiple, tn_node columns) {
    static const char *const names[] = {[W] = "W", [R] = "R", [B] = "B", [P] = "P"};
    tn_ctx *cx = c->cx;
    tn_node extents[] = {tn_int(cx, l->directions), tn_mul(cx, l->hidden, tn_int(cx, multiple)), columns};
    tn_node all = tn_onnx_shaped_input(c, position, names[position], extents, columns ? 3 : 2);
    return all ? EMIT(permute_dims, tn_onnx_scanned(c, all, 0, tn_int(cx, direction))) : NULL;
}

static tn_node add_biases(tn_onnx_call *c, layer *l, tn_node projection, tn_node biases) {
    int gates = l->cell->gates;
    tn_node recurrent = gate_range(c, l, biases, gates, 2 * gates);
    if (l->cell == &gru && l->is_variant) {
        l->late_bias = gate(c, l, recurrent, gates - 1);
        recurrent =
            EMIT(pad, gate_range(c, l, recurrent, 0, gates - 1), TN_LIST_OF(c->cx, tn_int(c->cx, 0), l->hidden));
    }
    return EMIT(add, projection, EMIT(add, gate_range(c, l, biases, 0, gates), recurrent));
}

static tn_node initial_state(tn_onnx_call *c, const layer *l, int direction, int state) {
    tn_ctx *cx = c->cx;
    tn_node extents[3] = {[2] = l->hidden};
    extents[l->batch_first] = tn_int(cx, l->directions);
    extents[!l->batch_first] = l->batch;
    tn_node all = tn_onnx_shaped_input(c, INITIAL_H + state, state ? "initial_c" : "initial_h", extents, 3);
    if (all) return tn_onnx_scanned(c, all, l->batch_first, tn_int(cx, direction));
    return tn_onnx_zeros(c, l->projection->dtype, TN_LIST_OF(cx, l->batch, l->hidden));
}

/* The last states, and then the hidden state of every step if that is wanted. */
static tn_nodes run_direction(tn_onnx_call *c, layer *l, tn_node x, int direction) {
    int gates = l->cell->gates;
    tn_node biases = weight(c, l, direction, B, 2 * gates, NULL);
    l->projection = EMIT(matmul, x, weight(c, l, direction, W, gates, tn_dim(x, 2)));
    if (biases) l->projection = add_biases(c, l, l->projection, biases);
    l->recurrence = weight(c, l, direction, R, gates, l->hidden);
    l->peepholes = l->cell == &lstm ? weight(c, l, direction, P, 3, NULL) : NULL;
    tn_onnx_loop loop = {.limit = l->steps, .body = emit_step, .state = l};
    for (int state = 0; state < l->cell->states; state++)
        TN_PUSH(c->cx, loop.initial, initial_state(c, l, direction, state));
    tn_nodes results = tn_onnx_repeat(c, &loop);
    for (int i = 0; i < results.count; i++) {
        tn_node *result = &results.at[i];
        if (i == l->cell->states && l->backward) *result = tn_onnx_reversed(c, *result, 0);
        if (i < l->cell->states && l->lengths) /* a sample without steps has no last state */
            *result = EMIT(where, active_at(c, l, tn_int(c->cx, 0)), *result, tn_number_like(c->cx, x, 0));
    }
    return results;
}

static tn_node read_lengths(tn_onnx_call *c, const layer *l) {
    tn_ctx *cx = c->cx;
    tn_node lengths = tn_onnx_shaped_input(c, SEQUENCE_LENS, "sequence_lens", &l->batch, 1), zero = tn_int(cx, 0);
    if (!lengths) return NULL;
    if (!tn_is_integer(lengths->dtype)) tn_fail(cx, "its 'sequence_lens' must hold integers");
    lengths = tn_onnx_cast(c, lengths, TN_I64);
    tn_node clamped = EMIT(clip, lengths, tn_scalar_tensor(cx, zero), tn_scalar_tensor(cx, l->steps));
    tn_node strays = EMIT(sum, tn_onnx_cast(c, EMIT(not_equal, lengths, clamped), TN_I64));
    tn_require(c->graph, tn_eq(cx, tn_read_int(c->graph, strays, 0), zero),
               "each of its 'sequence_lens' must be from 0 to the number of steps");
    return EMIT(expand_dims, lengths, TN_INTS(cx, 1));
}

/* Result `which` of each direction, joined on a new axis before the batch's. */
static tn_node join_directions(tn_onnx_call *c, const layer *l, const tn_nodes *results, int which) {
    tn_ctx *cx = c->cx;
    int axis = tn_rank(results[0].at[which]) - 2;
    tn_node parts[2];
    for (int i = 0; i < l->directions; i++) parts[i] = EMIT(expand_dims, results[i].at[which], TN_INTS(cx, axis));
    tn_node joined = EMIT(concat, tn_list(cx, parts, l->directions), tn_int(cx, axis));
    return l->batch_first ? tn_onnx_move_axis(c, joined, axis + 1, 0) : joined;
}

static tn_node convert_layer(tn_onnx_call *c, const cell *kind) {
    enum { FORWARD, REVERSE, BIDIRECTIONAL };
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, X);
    for (int position = X; position <= R; position++) tn_onnx_check_rank(c, tn_onnx_input(c, position), 3, 3);
    int direction = TN_ONNX_CHOICE(c, "direction", "forward", "reverse", "bidirectional");
    layer l = {kind, kind->variant && tn_onnx_flag(c, kind->variant, false),
               c->opset >= 14 && tn_onnx_flag(c, "layout", false), .directions = direction == BIDIRECTIONAL ? 2 : 1};
    if (l.batch_first) x = tn_onnx_move_axis(c, x, 1, 0);
    l.steps = tn_dim(x, 0);
    l.batch = tn_dim(x, 1);
    l.hidden =
        tn_onnx_has(c, "hidden_size") ? tn_int(cx, tn_onnx_count(c, "hidden_size")) : tn_dim(tn_onnx_input(c, R), 2);
    if (tn_onnx_has(c, "clip")) l.clip = tn_number_like(cx, x, tn_onnx_float(c, "clip", 0));
    l.lengths = read_lengths(c, &l);
    l.activations = read_activations(c, &l);
    tn_nodes results[2];
    for (int i = 0; i < l.directions; i++, l.activations += MAX_ACTIVATIONS) {
        l.backward = direction == REVERSE || i == 1;
        results[i] = run_direction(c, &l, x, i);
    }
    for (int state = 0; state < kind->states; state++)
        tn_onnx_yield(c, 1 + state, join_directions(c, &l, results, state));
    return tn_onnx_wants(c, 0) ? join_directions(c, &l, results, kind->states) : NULL;
}

static tn_node convert_rnn(tn_onnx_call *c) { return convert_layer(c, &rnn); }
static tn_node convert_gru(tn_onnx_call *c) { return convert_layer(c, &gru); }
static tn_node convert_lstm(tn_onnx_call *c) { return convert_layer(c, &lstm); }

const tn_onnx_operator tn_onnx_recurrent[] = {
    {"GRU", 7, convert_gru, NULL},
    {"LSTM", 7, convert_lstm, NULL},
    {"RNN", 7, convert_rnn, NULL},
    {0},
};
