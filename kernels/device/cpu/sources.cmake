list(APPEND cpu_forms device/cpu/simd_portable.cpp)
target_sources(reprise_kernels PRIVATE ${cpu_forms}
  device/cpu/cpu_device.cpp device/cpu/host.cpp device/cpu/thread_pool.cpp)
set_source_files_properties(${cpu_forms} PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(reprise_kernels PRIVATE device/cpu/simd_avx2.cpp device/cpu/simd_avx512.cpp)
  set_source_files_properties(device/cpu/simd_avx2.cpp PROPERTIES
                              COMPILE_OPTIONS "-O3;-mavx2;-mfma;-mf16c")
  set_source_files_properties(device/cpu/simd_avx512.cpp PROPERTIES
                              COMPILE_OPTIONS "-O3;-mavx512f;-mavx512bw;-mavx512bf16;-mavx512vnni")
endif()

if(REPRISE_FUZZ)
  # The fuzzers link the kernels' forms but run none, and instrumenting them would take minutes.
  set_property(SOURCE ${cpu_forms} device/cpu/simd_avx2.cpp device/cpu/simd_avx512.cpp
               APPEND PROPERTY COMPILE_OPTIONS -O0 -fno-sanitize=all)
endif()
