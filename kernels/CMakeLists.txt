add_subdirectory(support)
add_subdirectory(codecs)

# The step table, which is built and checked without a device.
add_library(reprise_step STATIC step/attention_work.cpp step/encode.cpp step/validate.cpp)
target_link_libraries(reprise_step PUBLIC reprise_support)

# A kernel is a folder: NAME/NAME.cpp checks its contract, and *_cpu.cpp and *.cu are its forms.
file(GLOB cpu_forms CONFIGURE_DEPENDS */*_cpu.cpp)
file(GLOB cuda_forms CONFIGURE_DEPENDS */*.cu)
set(contracts)
foreach(form IN LISTS cpu_forms)
  cmake_path(GET form PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  list(APPEND contracts ${name}/${name}.cpp)
endforeach()
list(REMOVE_DUPLICATES contracts)

add_library(reprise_kernels STATIC device/device.cpp device/shared_checks.cpp kv/kv_format.cpp
                                   linear/activations.cpp support/contract.cpp ${contracts})
target_link_libraries(reprise_kernels PUBLIC reprise_codecs reprise_step Threads::Threads)

include(device/cpu/sources.cmake)
if(REPRISE_HAS_CUDA)
  include(device/cuda/sources.cmake)
else()
  target_sources(reprise_kernels PRIVATE device/without_cuda.cpp)
endif()
