add_library(ssl2_failure STATIC failure.cpp)
target_link_libraries(ssl2_failure PUBLIC ssl2_schemas)

find_package(spdlog REQUIRED)
add_library(ssl2_log STATIC log.cpp printable.cpp)
target_link_libraries(ssl2_log PRIVATE spdlog::spdlog)

add_subdirectory(io)
add_subdirectory(net)
add_subdirectory(tls)
add_subdirectory(worker)
add_subdirectory(config)
add_subdirectory(supervisor)
add_subdirectory(ssl2d)
