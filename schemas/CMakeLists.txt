# Linked in, so that a release needs no Protobuf on its host. The NIF has none: Debian's archive is not made for that.
set(Protobuf_USE_STATIC_LIBS ON)
find_package(Protobuf REQUIRED)
if(NOT TARGET protobuf::protoc)
  message(FATAL_ERROR "protoc was not found.")
endif()

file(GLOB protos CONFIGURE_DEPENDS *.proto)
set(generated ${PROJECT_BINARY_DIR}/generated)
foreach(proto ${protos})
  get_filename_component(name ${proto} NAME_WE)
  list(APPEND sources ${generated}/schemas/${name}.pb.cc)
  list(APPEND headers ${generated}/schemas/${name}.pb.h)
endforeach()
file(CONFIGURE OUTPUT ${generated}/schemas/release.h CONTENT [[
#pragma once
#include <cstdint>
namespace ssl2 {
inline constexpr const char* kRelease = "@PROJECT_VERSION@";
inline constexpr std::uint32_t kOldestProtocol = 2;
inline constexpr std::uint32_t kNewestProtocol = 2;
}
]] @ONLY)

# The descriptor set is what the Erlang codec's tables are generated from.
add_custom_command(
  OUTPUT ${sources} ${headers} ${generated}/schemas/descriptors.pb
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out=${generated}
          --descriptor_set_out=${generated}/schemas/descriptors.pb ${protos}
  DEPENDS ${protos})
add_custom_target(ssl2_generated DEPENDS ${generated}/schemas/descriptors.pb)

add_library(ssl2_schemas STATIC ${sources})
add_dependencies(ssl2_schemas ssl2_generated)
target_include_directories(ssl2_schemas SYSTEM PUBLIC ${generated})
target_compile_options(ssl2_schemas PRIVATE -w -O1)
target_link_libraries(ssl2_schemas PUBLIC protobuf::libprotobuf-lite)
