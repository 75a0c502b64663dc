add_library(ssl2_stream STATIC stream.cpp)
target_link_libraries(ssl2_stream PUBLIC ssl2_shm)
add_subdirectory(blocking)
