add_library(ssl2_forgery STATIC forgery.cpp)
target_link_libraries(ssl2_forgery PUBLIC ssl2_stream)

add_library(test_segment MODULE test_segment.cpp)
set_target_properties(test_segment PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_include_directories(test_segment SYSTEM PRIVATE ${ERTS_INCLUDE})
target_link_libraries(test_segment PRIVATE ssl2_forgery)
add_dependencies(ssl2_tests test_segment)
