# find_package(ssl2) defines the target ssl2::client.
include(CMakeFindDependencyMacro)
find_dependency(Protobuf)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/ssl2-targets.cmake)
