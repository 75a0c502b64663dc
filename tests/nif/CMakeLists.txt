ssl2_test(nif_test ssl2_stream)
target_sources(nif_test PRIVATE ${PROJECT_SOURCE_DIR}/bindings/erlang/nif/input_buffer.cpp)
target_include_directories(nif_test SYSTEM PRIVATE ${ERTS_INCLUDE})
