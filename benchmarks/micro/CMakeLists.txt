find_package(benchmark REQUIRED)

foreach(name ring record)
  add_executable(${name}-bench ${name}_bench.cpp)
  set_target_properties(${name}-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
  target_link_libraries(${name}-bench PRIVATE benchmark::benchmark_main ssl2_shm)
  # Only that it runs: a benchmark that finds a fault throws.
  add_test(NAME ${name}-bench COMMAND ${name}-bench --benchmark_min_time=0.001)
endforeach()
target_link_libraries(record-bench PRIVATE ssl2_tls)
