find_package(GTest REQUIRED)
include(GoogleTest)

add_custom_target(ssl2_tests)
set(level -O1)
if(SSL2_SANITIZE)
  set(level -O0)  # Optimising instrumented assertions takes minutes.
endif()

# A GoogleTest program from every .cpp file in the current folder, linked with the remaining arguments.
function(ssl2_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(${name} PRIVATE ${level})
  add_dependencies(ssl2_tests ${name})
  target_link_libraries(${name} PRIVATE GTest::gtest_main ${ARGN})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
endfunction()

file(GLOB_RECURSE lists CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(REMOVE_ITEM lists CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
