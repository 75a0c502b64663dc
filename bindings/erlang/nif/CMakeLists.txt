file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ssl2_nif MODULE ${sources})
set_target_properties(ssl2_nif PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${app}/priv)
# A small send is mostly calls into the VM, and this takes a jump out of each.
target_compile_options(ssl2_nif PRIVATE -fno-plt)
target_include_directories(ssl2_nif SYSTEM PRIVATE ${ERTS_INCLUDE})
target_link_libraries(ssl2_nif PRIVATE ssl2_stream)
# It stays loaded when its module is purged, because its driver and late destructors may still run.
target_link_options(ssl2_nif PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
