/* The ways into an artifact from C. */
#include "runtime/artifact/call.h"
#include "runtime/os.h"

static const tn_artifact self = {TN_FORMAT_VERSION, &tenon_description, tn_run};
__attribute__((visibility("default"))) const tn_artifact *const tn_exported_self __asm__(TN_ARTIFACT_SYMBOL) = &self;

tenon_model *tn_open_self(void) {
    const tn_shared *shared = tn_find_symbol(TN_SHARED_SYMBOL);
    return tn_new_model(&self, shared ? shared : &tn_own_shared);
}

tenon_model *tenon_open_linked(void) { return tn_open_self(); }

/* See weights.ld. */
__attribute__((section(".tenon.weights"), used, retain)) const char tenon_weights[1] = {0};
