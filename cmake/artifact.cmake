# Prebuilds what goes into every compiled model, so that compiling one needs no toolchain. src/link/parts.c embeds it.
set(parts ${CMAKE_BINARY_DIR}/artifact)
set(clang ${TENON_CLANG} --target=x86_64-linux-gnu -march=x86-64 -fPIC -nostdlib -fuse-ld=lld)
file(MAKE_DIRECTORY ${parts})

file(GLOB artifact_sources CONFIGURE_DEPENDS runtime/artifact/*.c)
file(GLOB_RECURSE runtime_headers CONFIGURE_DEPENDS runtime/*.h include/tenon/runtime.h)
set(sources ${runtime_sources} ${artifact_sources})
list(FILTER sources EXCLUDE REGEX "/load.c$")
add_custom_command(
  OUTPUT ${parts}/runtime.o DEPENDS ${sources} ${runtime_headers} VERBATIM COMMAND_EXPAND_LISTS
  COMMAND ${clang} -r -o ${parts}/runtime.o ${sources} -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include
          -std=gnu11 -O2 -Wall -Wextra $<$<BOOL:${TENON_WERROR}>:-Werror> -D_GNU_SOURCE -fvisibility=hidden
          -fno-stack-protector -U_FORTIFY_SOURCE)

foreach(library libc libm)
  set(map ${PROJECT_SOURCE_DIR}/runtime/artifact/${library}.map)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${map})
  file(READ ${map} text)
  string(REGEX MATCHALL "[a-z0-9_]+;" names "${text}")
  list(REMOVE_ITEM names "")
  list(TRANSFORM names REPLACE ".+" ".globl \\0\n.type \\0, @function\n\\0: ret\n")
  list(JOIN names "" stubs)
  file(CONFIGURE OUTPUT ${parts}/${library}.s CONTENT "${stubs}" @ONLY)
  add_custom_command(
    OUTPUT ${parts}/${library}.so DEPENDS ${map} ${parts}/${library}.s VERBATIM
    COMMAND ${clang} -shared -s -o ${parts}/${library}.so ${parts}/${library}.s -Xlinker --soname=${library}.so.6
            -Xlinker --version-script=${map})
endforeach()

configure_file(runtime/artifact/weights.ld ${parts}/weights.ld COPYONLY)
set_source_files_properties(src/link/parts.c PROPERTIES
  OBJECT_DEPENDS "${parts}/runtime.o;${parts}/libc.so;${parts}/libm.so;${parts}/weights.ld"
  COMPILE_DEFINITIONS "TN_PARTS_FOLDER=\"${parts}\"")
