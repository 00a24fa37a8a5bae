/* Fourier transforms, their windows, and the mel scale. */
#include <math.h>

#include "import/onnx/axes.h"

/* An input that holds one size, or `fallback` if that is not NULL and the input is left out. */
static tn_node size_input(tn_onnx_call *c, int position, const char *name, tn_node fallback) {
    if (fallback && !tn_onnx_optional_input(c, position)) return fallback;
    tn_node list = tn_onnx_list(c, name, position, 0);
    tn_onnx_check_length(c, list, name, 1);
    tn_require(c->graph, tn_lt(c->cx, tn_int(c->cx, 0), list->at[0]), "its '%s' must be positive", name);
    return tn_bind_size(c->graph, list->at[0], name);
}

static tn_node half_spectrum(tn_ctx *cx, tn_node length) {
    return tn_simplify(cx, tn_add(cx, tn_floor_div(cx, length, tn_int(cx, 2)), tn_int(cx, 1)));
}

static tn_node as_real(tn_onnx_call *c, tn_node size) { return tn_scalar_tensor(c->cx, tn_cast(c->cx, TN_F64, size)); }

/* Cuts signals short, or adds zeros. */
static tn_node with_length(tn_onnx_call *c, tn_node signals, tn_node length) {
    tn_node zero = tn_int(c->cx, 0);
    return EMIT(pad, signals,
                TN_LIST_OF(c->cx, zero, zero, zero, tn_sub(c->cx, length, tn_dim(signals, 1)), zero, zero));
}

static tn_node forward(tn_onnx_call *c, tn_node signals, bool onesided) {
    if (onesided && tn_is_int(tn_dim(signals, 2), 2)) tn_fail(c->cx, "a complex signal has no one-sided transform");
    return EMIT(fft, signals, onesided ? half_spectrum(c->cx, tn_dim(signals, 1)) : tn_dim(signals, 1));
}

static tn_node conjugate(tn_onnx_call *c, tn_node z) {
    return EMIT(where, EMIT(equal, tn_onnx_iota(c, tn_dim(z, 2)), tn_scalar_tensor(c->cx, tn_int(c->cx, 0))), z,
                EMIT(negative, z));
}

static tn_node inverse(tn_onnx_call *c, tn_node spectra) {
    tn_node length = tn_dim(spectra, 1), sums = conjugate(c, EMIT(fft, conjugate(c, spectra), length));
    return EMIT(divide, sums, tn_onnx_cast(c, as_real(c, length), sums->dtype));
}

/* A frequency that is its own mirror image counts once, one in the lower half twice, and the rest not at all. */
static tn_node real_inverse(tn_onnx_call *c, tn_node spectra) {
    tn_ctx *cx = c->cx;
    tn_node length = tn_scalar_tensor(cx, tn_dim(spectra, 1)), zero = tn_number_like(cx, length, 0);
    tn_node doubled = tn_along_axis(c->graph, tn_onnx_scale(c, tn_onnx_iota(c, tn_dim(spectra, 1)), 2), 1, 3);
    tn_node once = EMIT(logical_or, EMIT(equal, doubled, zero), EMIT(equal, doubled, length));
    tn_node others =
        EMIT(where, EMIT(less, doubled, length), tn_onnx_scale(c, spectra, 2), tn_number_like(cx, spectra, 0));
    return tn_onnx_slice(c, inverse(c, EMIT(where, once, spectra, others)), 2, tn_int(cx, 0), tn_int(cx, 1));
}

static tn_node transformed_axis(tn_onnx_call *c, int rank) {
    tn_ctx *cx = c->cx;
    tn_node axes = c->opset < 20 ? TN_INTS(cx, tn_onnx_int(c, "axis", 1)) : tn_onnx_optional_list(c, "axis", 2, 0);
    axes = tn_onnx_checked_axes(c, axes ? axes : TN_INTS(cx, -2), rank);
    tn_onnx_check_length(c, axes, "axis", 1);
    tn_require(c->graph, tn_lt(cx, axes->at[0], tn_int(cx, rank - 1)), "its 'axis' may not be the last");
    return axes->at[0];
}

static tn_node convert_dft(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), one = tn_int(cx, 1), around[] = {one, one, one};
    tn_onnx_check_rank(c, x, 2, TN_MAX_RANK);
    int last = tn_rank(x) - 1;
    tn_node axis = transformed_axis(c, tn_rank(x));
    for (int i = 0; i < last; i++) {
        tn_node here = tn_int(cx, i), places[] = {tn_lt(cx, here, axis), tn_eq(cx, here, axis), tn_lt(cx, axis, here)};
        for (int p = 0; p < 3; p++) around[p] = tn_mul(cx, around[p], tn_select(cx, places[p], tn_dim(x, i), one));
    }
    for (int p = 0; p < 3; p++) around[p] = tn_plain_extent(c->graph, tn_simplify(cx, around[p]), "an extent");
    tn_node before = around[0], given = around[1], after = around[2], swap = TN_INTS(cx, 0, 2, 1, 3);
    tn_node signals = EMIT(permute_dims, EMIT(reshape, x, TN_LIST_OF(cx, before, given, after, tn_dim(x, last))), swap);
    signals = EMIT(reshape, signals, TN_LIST_OF(cx, tn_mul(cx, before, after), given, tn_dim(x, last)));

    bool backwards = tn_onnx_flag(c, "inverse", false), onesided = tn_onnx_flag(c, "onesided", false);
    tn_node mirrored = tn_mul(cx, tn_sub(cx, given, one), tn_int(cx, 2));
    signals = with_length(c, signals, size_input(c, 1, "dft_length", backwards && onesided ? mirrored : given));
    tn_node y = !backwards ? forward(c, signals, onesided) : onesided ? real_inverse(c, signals) : inverse(c, signals);

    tn_shape shape = {0};
    for (int i = 0; i < last; i++) {
        tn_node extent = tn_select(cx, tn_eq(cx, tn_int(cx, i), axis), tn_dim(y, 1), tn_dim(x, i));
        tn_add_axis(cx, &shape, tn_plain_extent(c->graph, extent, "an extent"));
    }
    tn_add_axis(cx, &shape, tn_dim(y, 2));
    y = EMIT(reshape, y, TN_LIST_OF(cx, before, after, tn_dim(y, 1), tn_dim(y, 2)));
    return tn_reshape(c->graph, EMIT(permute_dims, y, swap), &shape);
}

static tn_node convert_stft(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node x = tn_onnx_input(c, 0), window = tn_onnx_optional_input(c, 2);
    if (tn_rank(x) == 2) x = EMIT(expand_dims, x, TN_INTS(cx, 2)); /* PyTorch writes real signals so */
    tn_onnx_check_rank(c, x, 3, 3);
    if (window) tn_onnx_check_rank(c, window, 1, 1);
    tn_node length = size_input(c, 3, "frame_length", window ? tn_dim(window, 0) : tn_dim(x, 1));
    if (window) tn_require(c->graph, tn_eq(cx, length, tn_dim(window, 0)), "its 'window' must be as long as a frame");
    tn_node frames = EMIT(frames, x, window ? tn_dim(window, 0) : length, size_input(c, 1, "frame_step", NULL));
    if (window) frames = EMIT(multiply, frames, tn_along_axis(c->graph, window, 2, 4));
    tn_node count = tn_mul(cx, tn_dim(frames, 0), tn_dim(frames, 1));
    tn_node y = forward(c, EMIT(reshape, frames, TN_LIST_OF(cx, count, tn_dim(frames, 2), tn_dim(frames, 3))),
                        tn_onnx_flag(c, "onesided", true));
    return EMIT(reshape, y, TN_LIST_OF(cx, tn_dim(frames, 0), tn_dim(frames, 1), tn_dim(y, 1), tn_dim(y, 2)));
}

static tn_node as_output_type(tn_onnx_call *c, tn_node y) {
    return tn_onnx_cast(c, y, tn_onnx_element_type(c->cx, tn_onnx_int(c, "output_datatype", 1)));
}

static tn_node real_iota(tn_onnx_call *c, tn_node count) { return tn_onnx_cast(c, tn_onnx_iota(c, count), TN_F64); }

/* level - first * cos(t) + second * cos(2 t), over one period */
static tn_node cosine_window(tn_onnx_call *c, double level, double first, double second) {
    tn_ctx *cx = c->cx;
    tn_node size = size_input(c, 0, "size", NULL),
            period = tn_sub(cx, size, tn_int(cx, !tn_onnx_flag(c, "periodic", true)));
    tn_node angles = EMIT(divide, tn_onnx_scale(c, real_iota(c, size), 2 * M_PI), as_real(c, period));
    tn_node y = EMIT(subtract, tn_number_like(cx, angles, level), tn_onnx_scale(c, EMIT(cos, angles), first));
    if (second) y = EMIT(add, y, tn_onnx_scale(c, EMIT(cos, tn_onnx_scale(c, angles, 2)), second));
    return as_output_type(c, y);
}

static tn_node convert_hann(tn_onnx_call *c) { return cosine_window(c, 0.5, 0.5, 0); }
static tn_node convert_blackman(tn_onnx_call *c) { return cosine_window(c, 0.42, 0.5, 0.08); }

static tn_node convert_hamming(tn_onnx_call *c) {
    if (c->opset < 29) return cosine_window(c, 25.0 / 46, 21.0 / 46, 0);
    return cosine_window(c, tn_onnx_float(c, "alpha", 0.54), tn_onnx_float(c, "beta", 0.46), 0);
}

/* The mel scale, but for a factor, which cancels. */
static const double mel_knee = 700;
static tn_node mel_input(tn_onnx_call *c, int position) {
    tn_node hertz = EMIT(reshape, tn_onnx_input(c, position), tn_list(c->cx, NULL, 0));
    return EMIT(log1p, tn_onnx_scale(c, tn_onnx_cast(c, hertz, TN_F64), 1 / mel_knee));
}

/* Each band is a triangle whose corners are whole bins. */
static tn_node convert_mel_weight_matrix(tn_onnx_call *c) {
    tn_ctx *cx = c->cx;
    tn_node bands = size_input(c, 0, "num_mel_bins", NULL), length = size_input(c, 1, "dft_length", NULL);
    tn_node rate = as_real(c, size_input(c, 2, "sample_rate", NULL)), lowest = mel_input(c, 3), corners[3];
    tn_node step = EMIT(divide, EMIT(subtract, mel_input(c, 4), lowest), as_real(c, tn_add(cx, bands, tn_int(cx, 2))));
    for (int i = 0; i < 3; i++) {
        tn_node mels =
            EMIT(add, EMIT(multiply, EMIT(add, real_iota(c, bands), tn_number_like(cx, step, i)), step), lowest);
        tn_node hertz = tn_onnx_scale(c, EMIT(expm1, mels), mel_knee);
        corners[i] = EMIT(floor_divide, EMIT(multiply, hertz, as_real(c, tn_add(cx, length, tn_int(cx, 1)))), rate);
    }
    tn_node bins = tn_along_axis(c->graph, real_iota(c, half_spectrum(cx, length)), 0, 2);
    tn_node rising = EMIT(divide, EMIT(subtract, bins, corners[0]), EMIT(subtract, corners[1], corners[0]));
    tn_node falling = EMIT(divide, EMIT(subtract, corners[2], bins), EMIT(subtract, corners[2], corners[1]));
    tn_node sides = EMIT(maximum, EMIT(minimum, rising, falling), tn_number_like(cx, bins, 0));
    return as_output_type(c, EMIT(where, EMIT(equal, bins, corners[1]), tn_number_like(cx, bins, 1), sides));
}

const tn_onnx_operator tn_onnx_signals[] = {
    {"BlackmanWindow", 17, convert_blackman, NULL},
    {"DFT", 17, convert_dft, NULL},
    {"HammingWindow", 17, convert_hamming, NULL},
    {"HannWindow", 17, convert_hann, NULL},
    {"MelWeightMatrix", 17, convert_mel_weight_matrix, NULL},
    {"STFT", 17, convert_stft, NULL},
    {0},
};
