# Defines the target boringssl, from the folder that scripts/build-boringssl finds or builds. The script runs at every
# configuration, so a build folder can switch.
foreach(setting BORINGSSL_ROOT BORINGSSL_SOURCE CMAKE_TOOLCHAIN_FILE)
  if(DEFINED ${setting})
    set(ENV{${setting}} "${${setting}}")
  endif()
endforeach()
execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/build-boringssl WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                OUTPUT_VARIABLE boringssl_root OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "There is no BoringSSL to link. The lines above say why, and what to do.")
endif()

set(boringssl_origin "built separately")
if(EXISTS ${boringssl_root}/ORIGIN)
  file(STRINGS ${boringssl_root}/ORIGIN boringssl_origin)
endif()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/schemas/boringssl_origin.h CONTENT [[
#pragma once
namespace ssl2 {
inline constexpr const char* kBoringsslOrigin = R"origin(@boringssl_origin@)origin";
}
]] @ONLY)

find_package(Threads REQUIRED)
add_library(boringssl INTERFACE)
target_include_directories(boringssl SYSTEM INTERFACE "${boringssl_root}/include")
foreach(name ssl crypto)
  find_library(boringssl_${name} ${name} PATHS "${boringssl_root}"
               PATH_SUFFIXES lib lib64 lib/${CMAKE_LIBRARY_ARCHITECTURE} build
               NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE)
  if(NOT boringssl_${name})
    message(FATAL_ERROR "BORINGSSL_ROOT (${boringssl_root}) holds no lib/lib${name}.a. "
                        "If it is a source tree, give it as BORINGSSL_SOURCE.")
  endif()
  target_link_libraries(boringssl INTERFACE "${boringssl_${name}}")
endforeach()
target_link_libraries(boringssl INTERFACE Threads::Threads)
