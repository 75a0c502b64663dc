if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include(CheckPIESupported)
check_pie_supported(LANGUAGES CXX)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# BORINGSSL_ROOT may hold shared libraries.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Most of the time goes into parsing the same headers, so each target is compiled as one unit. Names in the unnamed
# namespaces of one folder must therefore differ. -DCMAKE_UNITY_BUILD=OFF compiles file by file.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each target as one unit")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

include_directories(${PROJECT_SOURCE_DIR})
add_compile_options(-Wall -Wextra -Wshadow -fstack-protector-strong)
# GCC 12 reports overlapping copies inside std::string that are not there, and takes a unit's sources for headers.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-subobject-linkage>")
add_link_options(LINKER:-z,relro,-z,now)
if(SSL2_WERROR)
  add_compile_options(-Werror)
endif()
if(SSL2_SANITIZE)
  add_compile_options(-fsanitize=${SSL2_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1)
  add_link_options(-fsanitize=${SSL2_SANITIZE})
  # This check opens a pipe, and so raises a false alarm in a process that is out of descriptors.
  add_compile_options(-fno-sanitize=vptr)
  # AddressSanitizer sees no bounds inside a shared segment, but a span does.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  if(SSL2_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    # A VM can preload only the shared runtime, for the NIF.
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir OUTPUT_VARIABLE runtimes
                    OUTPUT_STRIP_TRAILING_WHITESPACE)
    add_link_options(-shared-libasan LINKER:-rpath,${runtimes})
  endif()
else()
  add_compile_definitions(_FORTIFY_SOURCE=2)
endif()

# A static library from every .cpp file in the current folder, linked with the remaining arguments.
function(ssl2_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()
