# The OTP whose erl is first on PATH. Nothing is cached, so a build folder follows a change of OTP.
foreach(program erl erlc escript)
  string(TOUPPER ${program} variable)
  unset(${variable} CACHE)
  find_program(${variable} ${program} REQUIRED NO_CACHE NO_CMAKE_FIND_ROOT_PATH)
endforeach()
execute_process(
  COMMAND ${ERL} -noshell -eval "io:put_chars([code:root_dir(), $;, erlang:system_info(version)]), halt()."
  OUTPUT_VARIABLE found COMMAND_ERROR_IS_FATAL ANY)
list(GET found 0 otp_root)

set(ERTS_INCLUDE ${otp_root}/usr/include)
if(NOT EXISTS "${ERTS_INCLUDE}/erl_nif.h")
  message(FATAL_ERROR "erl_nif.h was not found in ${ERTS_INCLUDE}.")
endif()

# The modules depend on this file, which is written only when its content changes.
set(otp_version ${PROJECT_BINARY_DIR}/otp-version)
file(CONFIGURE OUTPUT ${otp_version} CONTENT "${found}\n")
