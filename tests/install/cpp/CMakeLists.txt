# scripts/test-install builds this against an installation. It is also built in this tree, for the linters.
cmake_minimum_required(VERSION 3.22)
project(probe CXX)
if(NOT TARGET ssl2::client)
  find_package(ssl2 REQUIRED)
endif()
add_executable(probe probe.cpp)
set_target_properties(probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(probe PRIVATE ssl2::client)
