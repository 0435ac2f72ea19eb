add_subdirectory(support)

# The contracts, the step table and the device interface. The back ends add their own forms.
add_library(reprise_kernels STATIC device/device.cpp step/encode.cpp step/validate.cpp)
target_link_libraries(reprise_kernels PUBLIC reprise_support Threads::Threads)

include(device/cpu/sources.cmake)
if(REPRISE_HAS_CUDA)
  include(device/cuda/sources.cmake)
else()
  target_sources(reprise_kernels PRIVATE device/without_cuda.cpp)
endif()
