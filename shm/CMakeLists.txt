find_package(Boost 1.74 REQUIRED)
ssl2_library(ssl2_shm ssl2_ipc)
target_link_libraries(ssl2_shm PRIVATE Boost::headers)
