# Finds LLVM, and builds tenon-llvm into the top of the build folder, where the compiler looks for it.
set(TENON_LLVM_HELPER "$ENV{TENON_LLVM_HELPER}" CACHE FILEPATH "A built tenon-llvm to use instead of building one")

set(llvm_configs)
foreach(version RANGE 19 30)
  list(PREPEND llvm_configs llvm-config-${version})
endforeach()
find_program(LLVM_CONFIG NAMES ${llvm_configs} llvm-config REQUIRED)

function(ask_llvm variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

ask_llvm(llvm_version --version)
if(llvm_version VERSION_LESS 19)
  message(FATAL_ERROR "Tenon needs LLVM 19 or later, but ${LLVM_CONFIG} has ${llvm_version}")
endif()
ask_llvm(llvm_bin --bindir)
find_program(TENON_CLANG clang PATHS ${llvm_bin} NO_DEFAULT_PATH REQUIRED)

set(TENON_LLVM_FILE ${CMAKE_BINARY_DIR}/tenon-llvm)
if(TENON_LLVM_HELPER)
  add_custom_command(OUTPUT ${TENON_LLVM_FILE} DEPENDS ${TENON_LLVM_HELPER} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -E create_symlink ${TENON_LLVM_HELPER} ${TENON_LLVM_FILE})
  add_custom_target(tenon_llvm ALL DEPENDS ${TENON_LLVM_FILE})
  return()
endif()

enable_language(CXX)
set(llvm_targets X86)
ask_llvm(llvm_include --includedir)
ask_llvm(llvm_lib --libdir)
ask_llvm(unused_targets --targets-built)
ask_llvm(llvm_libraries --link-static --libs)
# Some distributions list Polly without shipping it, and LTO, the only caller, never runs.
list(FILTER llvm_libraries EXCLUDE REGEX "Polly")

list(REMOVE_ITEM unused_targets ${llvm_targets})
set(entry_points)
foreach(target ${unused_targets})
  foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
    string(APPEND entry_points "LEAVE_OUT(LLVMInitialize${target}${part})\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT generated/unused_targets.inc CONTENT "${entry_points}")

file(GLOB helper_sources CONFIGURE_DEPENDS src/link/helper/*.c src/link/helper/*.cpp)
add_executable(tenon_llvm ${helper_sources})
set_target_properties(tenon_llvm PROPERTIES OUTPUT_NAME tenon-llvm CXX_STANDARD 17)
target_include_directories(tenon_llvm SYSTEM PRIVATE ${llvm_include} ${CMAKE_BINARY_DIR}/generated)
# LLVM is not built for sanitizers, and the process frees nothing.
target_compile_options(tenon_llvm PRIVATE -fno-sanitize=all)
target_link_options(tenon_llvm PRIVATE -fno-sanitize=all -B${llvm_bin} -fuse-ld=lld -s -no-pie -static-libstdc++
                    -static-libgcc LINKER:--gc-sections LINKER:--defsym=_Z18getPollyPluginInfov=0)
target_link_directories(tenon_llvm PRIVATE ${llvm_lib})
target_link_libraries(tenon_llvm PRIVATE liblldELF.a liblldCommon.a ${llvm_libraries} libz.a libzstd.a pthread dl m)
