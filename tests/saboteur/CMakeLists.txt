add_library(saboteur MODULE saboteur.cpp)
set_target_properties(saboteur PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(ssl2_tests saboteur)
