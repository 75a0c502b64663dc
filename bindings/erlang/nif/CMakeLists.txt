find_program(ERL erl REQUIRED)
if(NOT ERTS_INCLUDE)
  execute_process(
    COMMAND ${ERL} -noshell -eval "io:put_chars([code:root_dir(), \"/usr/include\"]), halt()."
    OUTPUT_VARIABLE found COMMAND_ERROR_IS_FATAL ANY)
  set(ERTS_INCLUDE ${found} CACHE PATH "The folder of erl_nif.h")
endif()
if(NOT EXISTS "${ERTS_INCLUDE}/erl_nif.h")
  message(FATAL_ERROR "erl_nif.h was not found in ${ERTS_INCLUDE}.")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ssl2_nif MODULE ${sources})
set_target_properties(ssl2_nif PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${app}/priv)
# A small send is mostly calls into the VM, and this takes a jump out of each.
target_compile_options(ssl2_nif PRIVATE -fno-plt)
target_include_directories(ssl2_nif SYSTEM PRIVATE ${ERTS_INCLUDE})
target_link_libraries(ssl2_nif PRIVATE ssl2_stream)
# It stays loaded when its module is purged, because its driver and late destructors may still run.
target_link_options(ssl2_nif PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
