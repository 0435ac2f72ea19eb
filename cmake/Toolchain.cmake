# Compiler settings shared by every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
# There are no modules, and the scan for them would turn unity builds off.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# The libraries are linked into libreprise.so too. Nothing in them is interposed.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

find_program(REPRISE_CCACHE ccache)
if(REPRISE_CCACHE)
  # A base directory lets checkouts in different folders share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${REPRISE_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

option(REPRISE_WERROR "Treat compiler warnings as errors" $ENV{REPRISE_WERROR})
set(reprise_cxx_flags -Wall -Wextra -Wshadow -Wno-missing-field-initializers
    -ffunction-sections -fdata-sections
    # A contraction that depends on inlining would change bits between two forms of a kernel.
    -ffp-contract=off
    # GCC 12 reports overlaps in std::string concatenation that cannot happen.
    -Wno-restrict)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  # It takes any reference from a call with a temporary argument for one into that temporary.
  list(APPEND reprise_cxx_flags -Wno-dangling-reference)
endif()
if(REPRISE_WERROR)
  list(APPEND reprise_cxx_flags -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${reprise_cxx_flags}>")
if(REPRISE_FUZZ)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -w")
  add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
add_link_options(LINKER:--gc-sections LINKER:--as-needed)
include_directories(${PROJECT_SOURCE_DIR})
# Only C++ has generated headers. ccache cannot share a CUDA object whose flags name the build folder.
include_directories(SYSTEM $<$<COMPILE_LANGUAGE:CXX>:${PROJECT_BINARY_DIR}>)

find_package(Threads REQUIRED)
