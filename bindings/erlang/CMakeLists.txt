# The OTP application, laid out under lib/ssl2 so that ERL_LIBS finds it.
set(app ${PROJECT_BINARY_DIR}/lib/ssl2)
file(MAKE_DIRECTORY ${app}/ebin ${app}/priv)

set(schema ${PROJECT_BINARY_DIR}/generated/ssl2_schema.erl)
set(descriptors ${PROJECT_BINARY_DIR}/generated/schemas/descriptors.pb)
add_custom_command(
  OUTPUT ${schema}
  COMMAND ${ESCRIPT} tools/make_schema.escript src/protocol/ssl2_protobuf.erl ${descriptors} ${schema}
  DEPENDS ssl2_generated ${descriptors} tools/make_schema.escript src/protocol/ssl2_protobuf.erl
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
add_custom_target(ssl2_schema DEPENDS ${schema})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.erl)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS src/*.hrl)
foreach(source ${sources} ${schema})
  get_filename_component(module ${source} NAME_WE)
  list(APPEND modules ${module})
endforeach()
# The beam of a module that has been renamed would still be loaded, linted and installed.
file(GLOB beams ${app}/ebin/*.beam)
foreach(beam ${beams})
  get_filename_component(module ${beam} NAME_WE)
  if(NOT module IN_LIST modules)
    file(REMOVE ${beam})
  endif()
endforeach()
list(JOIN modules ", " modules)
file(READ src/ssl2.app.src resource)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/ssl2.app.src)
string(REPLACE "{modules, []}" "{modules, [${modules}]}" resource "${resource}")
string(REPLACE "{file, \"VERSION\"}" "\"${PROJECT_VERSION}\"" resource "${resource}")
file(CONFIGURE OUTPUT ${app}/ebin/ssl2.app CONTENT "${resource}" @ONLY)

# One VM compiles all the modules: starting one for each would take longer than the work.
add_custom_command(
  OUTPUT beams.stamp
  COMMAND ${ERLC} +debug_info +warn_missing_spec $<$<BOOL:${SSL2_WERROR}>:-Werror> -I ${CMAKE_CURRENT_SOURCE_DIR}/src
          -o ${app}/ebin ${sources} ${schema}
  COMMAND ${CMAKE_COMMAND} -E touch beams.stamp
  DEPENDS ${sources} ${headers} ${schema} ${otp_version}
  COMMENT "Compiling the Erlang modules"
  COMMAND_EXPAND_LISTS)
add_custom_target(ssl2_beams ALL DEPENDS beams.stamp)
add_dependencies(ssl2_beams ssl2_schema)

add_subdirectory(nif)
