/* The verifier's rules for the types of one node. Each fails, naming the function, where its rule is broken. */
#pragma once

#include "ir/walk.h"

typedef struct {
    tn_ctx *cx;
    const tn_map *functions; /* name -> function */
    tn_node func;
} tn_verify_site;

static inline bool tn_is_scalar_or_vector(tn_node node) { return tn_has_flag(node, TN_EXPR) && !tn_is_tensor(node); }
static inline bool tn_is_operand(tn_node node) {
    return tn_is_tensor(node) && (node->kind == TN_VAR || node->kind == TN_CONSTANT || node->kind == TN_SCALARS);
}
static inline const char *tn_kind_name(tn_node node) { return tn_kinds[node->kind].name; }

_Noreturn void tn_reject(const tn_verify_site *v, const char *format, ...) TN_PRINTF(2);
void tn_require_rule(const tn_verify_site *v, bool holds, tn_node node, const char *rule);
void tn_require_dtype_of(const tn_verify_site *v, tn_node node, const char *part, tn_dtype found, tn_dtype wanted);
void tn_require_condition(const tn_verify_site *v, tn_node node, tn_node condition, int lanes);
void tn_check_types(const tn_verify_site *v, tn_node node);
