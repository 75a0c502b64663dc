find_package(tomlplusplus REQUIRED)
ssl2_library(ssl2_config ssl2_ipc ssl2_log ssl2_schemas)
target_link_libraries(ssl2_config PRIVATE tomlplusplus::tomlplusplus)
