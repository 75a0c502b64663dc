# ssl2-bench: a launcher in bin, and its modules in lib/ssl2_bench, beside the application that it measures.
set(ebin ${PROJECT_BINARY_DIR}/lib/ssl2_bench/ebin)
file(MAKE_DIRECTORY ${ebin})
configure_file(ssl2-bench.sh ${PROJECT_BINARY_DIR}/bin/ssl2-bench COPYONLY)

file(GLOB sources CONFIGURE_DEPENDS src/*.erl)
add_custom_command(
  OUTPUT beams.stamp
  COMMAND ${ERLC} +debug_info +warn_missing_spec $<$<BOOL:${SSL2_WERROR}>:-Werror> -o ${ebin} ${sources}
  COMMAND ${CMAKE_COMMAND} -E touch beams.stamp
  DEPENDS ${sources} ${otp_version}
  COMMENT "Compiling ssl2-bench"
  COMMAND_EXPAND_LISTS)
add_custom_target(ssl2-bench ALL DEPENDS beams.stamp)

add_subdirectory(native)
if(SSL2_TESTS)
  add_subdirectory(micro)
endif()
