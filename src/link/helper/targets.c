/* lld starts every back end that LLVM was built with. Defining the others' entry points keeps them out of the link. */
#define LEAVE_OUT(function) \
    void function(void);    \
    void function(void) {}

#include "unused_targets.inc"
