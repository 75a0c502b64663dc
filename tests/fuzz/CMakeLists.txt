# They link only in the build that scripts/sanitize makes. Every build knows how they compile, for clang-tidy.
set(folder ${PROJECT_BINARY_DIR}/fuzz)
add_custom_command(
  OUTPUT ${folder}/seeds/pem/identity.pem
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-seeds ${folder}/seeds
  DEPENDS make-seeds)
add_custom_target(fuzzers DEPENDS ${folder}/seeds/pem/identity.pem)

# -fsanitize=fuzzer would put libstdc++ in front of the shared AddressSanitizer runtime.
function(ssl2_fuzzer name)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${name}.cpp)
  set_target_properties(fuzz_${name} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${folder})
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN} ${runtimes}/libclang_rt.fuzzer-${CMAKE_SYSTEM_PROCESSOR}.a)
  target_compile_options(fuzz_${name} PRIVATE ${level})
  add_dependencies(fuzzers fuzz_${name})
endfunction()

add_library(fuzz_caller OBJECT EXCLUDE_FROM_ALL caller.cpp)
target_link_libraries(fuzz_caller PUBLIC ssl2_ipc ssl2_schemas)

ssl2_fuzzer(framing ssl2_ipc)
ssl2_fuzzer(worker fuzz_caller ssl2_worker ssl2_forgery)
ssl2_fuzzer(supervisor fuzz_caller ssl2_supervisor)
ssl2_fuzzer(segment ssl2_forgery)
ssl2_fuzzer(pem ssl2_tls boringssl)
ssl2_fuzzer(records ssl2_tls boringssl)
target_sources(fuzz_records PRIVATE rewind.cpp ../service/tls/certificates.cpp)
if(SSL2_SANITIZE MATCHES fuzzer)
  # Instrumenting the forger, or tracing comparisons of ciphertext, would take most of the time and find nothing.
  target_compile_options(fuzz_records PRIVATE -O2 -fno-sanitize=all)
  target_compile_options(ssl2_record PRIVATE -fno-sanitize-coverage=trace-cmp)
endif()
ssl2_fuzzer(config ssl2_config)
target_compile_definitions(fuzz_worker PRIVATE IDENTITY_FILE="${folder}/seeds/pem/identity.pem")
