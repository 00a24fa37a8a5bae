/* A contraction in which a 3x3 window of constant weights slides by one, and how Winograd's method would compute it. */
#pragma once

#include "strategy/contraction.h"
#include "strategy/winograd_transforms.h"

typedef struct {
    tn_contraction c;
    tn_node places[2], taps[2]; /* the two axes of the result that the window slides along, and its own */
    tn_node channel;            /* the other summed axis, along which the data is contiguous */

    const tn_winograd_form *form;
    bool scaled; /* whether the transformed operands take `scaling` */
    tn_scaled_form scaling;
    tn_nodes patches; /* the other rows' axes, and then two that count squares of form->results */
    tn_tile_shape shape;
    int64_t block_patches;          /* at most, and a multiple of the tile's rows */
    tn_node blocks, panels, groups; /* a task takes one block of patches through one group of panels */
} tn_winograd;

/* winograd_plan.c. False unless the nest, which is not normalised, is such a window and would be faster this way. */
bool tn_plan_winograd(tn_generator *g, tn_nest nest, tn_winograd *plan);
