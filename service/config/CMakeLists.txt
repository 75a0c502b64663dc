find_package(tomlplusplus REQUIRED)
ssl2_library(ssl2_config ssl2_ipc ssl2_log ssl2_schemas)
# Only its headers, so that a release needs no toml++ on its host.
target_include_directories(ssl2_config SYSTEM
                           PRIVATE $<TARGET_PROPERTY:tomlplusplus::tomlplusplus,INTERFACE_INCLUDE_DIRECTORIES>)
