# The peer with no VM. ssl2-bench reports it as absent if it has not been built.
add_executable(ssl2-bench-native main.cpp clients.cpp server.cpp wire.cpp)
set_target_properties(ssl2-bench-native PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ssl2_bench/priv)
target_link_libraries(ssl2-bench-native PRIVATE ssl2_client)

# For the floor beside each bulk figure, which is left out if this has not been built.
add_executable(ssl2-bench-cipher cipher.cpp)
set_target_properties(ssl2-bench-cipher PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ssl2_bench/priv)
target_link_libraries(ssl2-bench-cipher PRIVATE boringssl)
