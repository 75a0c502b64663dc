ssl2_test(client_test ssl2_client)
target_compile_definitions(client_test PRIVATE SSL2D="${PROJECT_BINARY_DIR}/bin/ssl2d")
add_dependencies(client_test ssl2d)
