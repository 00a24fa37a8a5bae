// lld has no C interface.
#include <lld/Common/Driver.h>

LLD_HAS_DRIVER(elf)

extern "C" int run_lld(int argc, const char **argv) {
    return lld::lldMain({argv, argv + argc}, llvm::outs(), llvm::errs(), {{lld::Gnu, &lld::elf::link}}).retCode;
}
