# Apart from the other schemas, since no client may need it.
find_package(Protobuf REQUIRED)
set(state ${PROJECT_BINARY_DIR}/generated/service/handover/state.pb)
file(GLOB imports ${PROJECT_SOURCE_DIR}/schemas/*.proto)
add_custom_command(
  OUTPUT ${state}.cc ${state}.h
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out=${PROJECT_BINARY_DIR}/generated
          ${CMAKE_CURRENT_SOURCE_DIR}/state.proto
  DEPENDS state.proto ${imports})
add_library(ssl2_state STATIC ${state}.cc)
target_compile_options(ssl2_state PRIVATE -w -O1)
target_link_libraries(ssl2_state PUBLIC ssl2_schemas)

ssl2_library(ssl2_handover ssl2_io ssl2_state)
