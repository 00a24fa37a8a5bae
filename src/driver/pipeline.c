#include "driver/pipeline.h"

#include "base/text.h"
#include "codegen/llvm/llvm.h"
#include "driver/precompute.h"
#include "graph/plan.h"
#include "graph/simplify.h"
#include "ir/verify.h"
#include "lower/lower.h"
#include "ops/graph.h"

typedef enum { MODULE, EACH_GRAPH, EACH_KERNEL } pass_scope;

typedef struct {
    const char *name;
    tn_stage stage; /* the one that the pass helps to reach */
    pass_scope scope;
    tn_node (*run)(tn_ctx *, tn_node);
    tn_node (*run_for_target)(tn_ctx *, tn_node, const tn_target *);
    bool rearranges; /* arithmetic, so a strict target goes without it */
} pass;

/* clang-format off */
static const pass passes[] = {
    {"recover composites", TN_STAGE_GRAPH,   MODULE,      .run = tn_recover_composites},
    {"integer products",   TN_STAGE_GRAPH,   MODULE,      .run = tn_multiply_as_integers},
    {"hoist elementwise",  TN_STAGE_GRAPH,   MODULE,      .run = tn_hoist_elementwise},
    {"fold scales",        TN_STAGE_GRAPH,   MODULE,      .run = tn_fold_scales, .rearranges = true},
    {"merge siblings",     TN_STAGE_GRAPH,   EACH_GRAPH,  .run = tn_merge_sibling_layers},
    {"expand composites",  TN_STAGE_FUSED,   EACH_GRAPH,  .run = tn_expand_composites},
    {"byte products",      TN_STAGE_FUSED,   MODULE,      .run_for_target = tn_multiply_as_bytes},
    {"hoist their parts",  TN_STAGE_FUSED,   MODULE,      .run = tn_hoist_elementwise},
    {"fuse",               TN_STAGE_FUSED,   MODULE,      .run_for_target = tn_fuse_operators},
    {"schedule",           TN_STAGE_TENSOR,  MODULE,      .run_for_target = tn_schedule_kernels},
    {"precompute",         TN_STAGE_TENSOR,  MODULE,      .run = tn_precompute_constants},
    {"remove blocks",      TN_STAGE_LOWERED, EACH_KERNEL, .run = tn_remove_blocks},
    {"build host",         TN_STAGE_LOWERED, MODULE,      .run = tn_build_host},
    {"unroll",             TN_STAGE_LOWERED, EACH_KERNEL, .run = tn_unroll_loops},
    {"simplify",           TN_STAGE_LOWERED, EACH_KERNEL, .run = tn_simplify}, /* exposes unit strides and idle masks */
    {"vectorize",          TN_STAGE_LOWERED, EACH_KERNEL, .run = tn_vectorize_loops},
    {"lower narrow types", TN_STAGE_LOWERED, EACH_KERNEL, .run_for_target = tn_lower_narrow_types},
    {"expand math",        TN_STAGE_LOWERED, EACH_KERNEL, .run_for_target = tn_expand_math},
};
/* clang-format on */

typedef struct {
    const pass *pass;
    const tn_target *target;
    tn_node module;
} pass_run;

static tn_node apply(tn_ctx *cx, const pass_run *run, tn_node node) {
    return run->pass->run ? run->pass->run(cx, node) : run->pass->run_for_target(cx, node, run->target);
}

static tn_node run_pass(tn_ctx *cx, const pass_run *run) {
    if (run->pass->scope == MODULE) return apply(cx, run, run->module);
    tn_kind kind = run->pass->scope == EACH_GRAPH ? TN_GRAPH_FUNC : TN_TENSOR_FUNC;
    tn_nodes functions = {0};
    TN_EACH (func, *run->module) TN_PUSH(cx, functions, (*func)->kind == kind ? apply(cx, run, *func) : *func);
    return tn_module(cx, functions.at, functions.count);
}

static void verify(tn_ctx *cx, void *run) { tn_verify(cx, ((pass_run *)run)->module); }

tn_node tn_run_passes(tn_ctx *cx, tn_node module, const tn_target *target, tn_stage from, tn_stage to) {
    pass_run run = {.target = target, .module = module};
    for (run.pass = passes; run.pass < passes + TN_COUNT(passes); run.pass++) {
        if (run.pass->stage <= from || run.pass->stage > to || (run.pass->rearranges && target->strict)) continue;
        run.module = run_pass(cx, &run);
        if (!tn_try(cx, verify, &run)) tn_bug(cx, "the pass '%s' broke a rule: %s", run.pass->name, cx->error);
    }
    return run.module;
}

tn_program tn_compile_module(tn_ctx *cx, tn_node module, const tn_target *target) {
    return tn_generate_llvm(cx, tn_run_passes(cx, module, target, TN_STAGE_IMPORTED, TN_STAGE_LOWERED), target);
}
