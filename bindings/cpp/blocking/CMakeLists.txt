find_package(Threads REQUIRED)
ssl2_library(ssl2_client ssl2_stream ssl2_schemas Threads::Threads)
target_include_directories(ssl2_client PUBLIC ../include)
add_library(ssl2::client ALIAS ssl2_client)
