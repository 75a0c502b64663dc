find_package(CLI11 REQUIRED)
add_executable(ssl2d main.cpp command_line.cpp process.cpp)
target_link_libraries(ssl2d PRIVATE ssl2_supervisor ssl2_worker ssl2_tls CLI11::CLI11)
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS "-O0;-U_FORTIFY_SOURCE")

# The OTP application carries its own copy, for the embedded engine. Renaming works while the old one is running.
set(priv ${PROJECT_BINARY_DIR}/lib/ssl2/priv)
set(strip ${CMAKE_STRIP})
if(SSL2_SANITIZE OR NOT CMAKE_BUILD_TYPE STREQUAL Release)
  set(strip ${CMAKE_COMMAND} -E true)
endif()
add_custom_command(
  TARGET ssl2d POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:ssl2d> ${priv}/ssl2d.new
  COMMAND ${strip} ${priv}/ssl2d.new
  COMMAND ${CMAKE_COMMAND} -E rename ${priv}/ssl2d.new ${priv}/ssl2d)
