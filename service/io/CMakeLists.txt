find_package(Boost 1.74 REQUIRED)
ssl2_library(ssl2_io ssl2_ipc ssl2_schemas)
target_link_libraries(ssl2_io PRIVATE Boost::headers)
