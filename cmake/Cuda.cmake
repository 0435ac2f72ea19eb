# Enables CUDA when a toolkit is present, and sets REPRISE_HAS_CUDA.

set(REPRISE_HAS_CUDA OFF)
if(REPRISE_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
  if(CMAKE_CUDA_COMPILER)
    find_package(CUDAToolkit 12.5 QUIET)
  endif()
  set(REPRISE_HAS_CUDA ${CUDAToolkit_FOUND})
endif()
if(NOT REPRISE_HAS_CUDA)
  message(STATUS "Building for the CPU only (REPRISE_CUDA is off, or no CUDA 12.5 or later)")
  return()
endif()

set(CMAKE_CUDA_ARCHITECTURES 80-real 86-real 89-real 90a-real 90-virtual
    CACHE STRING "GPU architectures to build for")
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)
# CMake 3.25 does not know CUDA_STANDARD 20, and would derive it from the C++ standard.
set(CMAKE_CUDA_STANDARD_REQUIRED OFF)
set(reprise_cuda_flags -std=c++20 --fmad=false --expt-relaxed-constexpr -Xcompiler=-Wall,-Wextra
    -Xcompiler=-Wno-missing-field-initializers)
if(REPRISE_WERROR)
  list(APPEND reprise_cuda_flags -Werror=all-warnings)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${reprise_cuda_flags}>")
