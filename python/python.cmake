# The Python package. The build folder's python/ can be imported as it is, and the wheel is what install() lists.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  if(SKBUILD)
    message(FATAL_ERROR "The Python package needs the headers of Python 3.11 or later")
  endif()
  return()
endif()

set(package ${CMAKE_BINARY_DIR}/python/tenon)
file(GLOB extension_sources CONFIGURE_DEPENDS python/src/*.c)
Python_add_library(tenon_python MODULE ${extension_sources})
set_target_properties(tenon_python PROPERTIES OUTPUT_NAME _core.abi3 LIBRARY_OUTPUT_DIRECTORY ${package}
                      C_VISIBILITY_PRESET hidden)
target_compile_definitions(tenon_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(tenon_python PRIVATE tenon_compiler)
target_link_options(tenon_python PRIVATE LINKER:--exclude-libs,ALL)

file(MAKE_DIRECTORY ${package})
file(GLOB package_files CONFIGURE_DEPENDS python/tenon/*.py python/tenon/*.pyi python/tenon/py.typed)
foreach(file ${package_files} ${TENON_LLVM_FILE} ${CMAKE_BINARY_DIR}/tenon)
  get_filename_component(name ${file} NAME)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS tenon_python tenon DESTINATION tenon)
  install(PROGRAMS ${TENON_LLVM_FILE} DESTINATION tenon)
endif()
