# One executable for each tests/c/test_*.c. The target c_tests builds them all.
add_custom_target(c_tests)
file(GLOB support_sources CONFIGURE_DEPENDS tests/c/support/*.c)
set(test_libraries tenon_compiler cmocka)
if(support_sources)
  add_library(tenon_test_support STATIC ${support_sources})
  target_include_directories(tenon_test_support PUBLIC tests/c)
  target_link_libraries(tenon_test_support PUBLIC ${test_libraries})
  set(test_libraries tenon_test_support)
endif()

file(GLOB test_sources CONFIGURE_DEPENDS tests/c/test_*.c)
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} ${test_libraries})
  add_dependencies(c_tests ${name})
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
endforeach()

# The runtime that artifacts get is prebuilt without sanitizers, so its test builds it again.
target_sources(test_runtime PRIVATE ${artifact_sources})

add_executable(run_model examples/run_model.c)
target_link_libraries(run_model tenon_runtime)
add_dependencies(test_link run_model)

add_test(NAME test_link_long COMMAND test_link --long WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
set_tests_properties(test_link_long PROPERTIES LABELS long)
add_test(NAME test_pipeline_long COMMAND test_pipeline 1000 400 WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
set_tests_properties(test_pipeline_long PROPERTIES LABELS long)
