# Defines the target boringssl. BORINGSSL_ROOT is a folder with include/ and lib/, or "packaged" for Debian's. If it is
# empty, the one that scripts/build-boringssl made is preferred. Nothing is cached, so a build folder can switch.
set(root "${BORINGSSL_ROOT}")
if(root STREQUAL "")
  execute_process(COMMAND sh ${PROJECT_SOURCE_DIR}/scripts/cache-dir OUTPUT_VARIABLE cache
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(root packaged)
  if(EXISTS "${cache}/boringssl/include/openssl/ssl.h")
    set(root "${cache}/boringssl")
  endif()
endif()

if(root STREQUAL "packaged")
  set(headers /usr/include/android)
  set(folders /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/android)
  set(remedy "Install it with: sudo apt-get install android-libboringssl-dev")
else()
  get_filename_component(root "${root}" ABSOLUTE BASE_DIR ${PROJECT_SOURCE_DIR})
  set(headers "${root}/include")
  set(folders "${root}/lib" "${root}/lib64" "${root}/lib/${CMAKE_LIBRARY_ARCHITECTURE}" "${root}/build")
  set(remedy "BORINGSSL_ROOT must hold its include/openssl, lib/libssl and lib/libcrypto.")
endif()

find_library(boringssl_ssl ssl PATHS ${folders} NO_DEFAULT_PATH NO_CACHE)
find_library(boringssl_crypto crypto PATHS ${folders} NO_DEFAULT_PATH NO_CACHE)
if(NOT boringssl_ssl OR NOT boringssl_crypto OR NOT EXISTS "${headers}/openssl/is_boringssl.h")
  message(FATAL_ERROR "BoringSSL (${root}) was not found. ${remedy}")
endif()

find_package(Threads REQUIRED)
add_library(boringssl INTERFACE)
set_target_properties(boringssl PROPERTIES ssl2_root "${root}")
target_include_directories(boringssl SYSTEM INTERFACE "${headers}")
target_link_libraries(boringssl INTERFACE "${boringssl_ssl}" "${boringssl_crypto}" Threads::Threads)
