include(${PROJECT_SOURCE_DIR}/cmake/boringssl.cmake)

ssl2_library(ssl2_tls ssl2_failure ssl2_schemas)
target_link_libraries(ssl2_tls PRIVATE boringssl)
