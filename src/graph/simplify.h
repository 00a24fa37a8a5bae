/* Passes that simplify the graph functions of a module. Each keeps the origins. */
#pragma once

#include "ir/node.h"
#include "target/target.h"

/* Finds GELU, SiLU, layer normalisation and RMS normalisation where they are spelled out in arithmetic. */
tn_node tn_recover_composites(tn_ctx *cx, tn_node module);
/* Makes a matmul or convolution of dequantised 8-bit operands a sum of integers. */
tn_node tn_multiply_as_integers(tn_ctx *cx, tn_node module);
/* Moves batch normalisation, and any constant scale or shift per output channel, into the constant weights of the
 * convolution or matmul before it and one bias. Other batch normalisations become a multiply and an add. */
tn_node tn_fold_scales(tn_ctx *cx, tn_node module);
/* Moves elementwise operators above reshapes and permutations, next to the operator whose epilogue they can join. */
tn_node tn_hoist_elementwise(tn_ctx *cx, tn_node module);
/* Of one function: makes one matmul of those that multiply the same data by weights and are then reshaped. */
tn_node tn_merge_sibling_layers(tn_ctx *cx, tn_node func);
/* Runs after composites are expanded. */
tn_node tn_multiply_as_bytes(tn_ctx *cx, tn_node module, const tn_target *target);
